"""`python -m armbridge` is the `armbridge` command."""

from armbridge.cli.app import main

if __name__ == "__main__":
    main()

"""`--web` and the options that go with it."""

from typing import TYPE_CHECKING, Annotated

import typer

from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.view.web.page import WebOptions

WebOption = Annotated[bool, typer.Option("--web", help="Serve the view to a browser on this computer.")]
WebPortOption = Annotated[
    int | None,
    typer.Option(
        "--web-port", min=1, max=65535, metavar="N", help="The page's port, to forward. Default: a free one."
    ),
]
WebSteerOption = Annotated[
    bool, typer.Option("--web-steer", help="Let the page steer a real arm, and not only watch and stop it.")
]


def web_options(web: bool, port: int | None, steer: bool = False) -> "WebOptions | None":
    if web:
        from armbridge.view.web.page import WebOptions

        return WebOptions(port or 0, steer)
    if port or steer:
        raise InputError(f"{'--web-port' if port else '--web-steer'} needs --web")
    return None

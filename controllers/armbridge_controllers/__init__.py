"""Mathematics on arrays, in SI units and joint order. No files, ports or PyBullet."""

"""A servo's whole control table, for a bug report."""

from types import ModuleType

from armbridge.hardware.chain.bus import Chain
from armbridge_protocol.control_table import Item

_BLOCK = 16


def dump(chain: Chain, servo: int, table: ModuleType) -> dict[str, object]:
    """The items that `table` names, and then every byte, since those that it leaves out may matter too."""
    items = {name.lower(): item for name, item in vars(table).items() if isinstance(item, Item)}
    end = max(item.end for item in items.values())
    blocks = [Item(address, min(_BLOCK, end - address)) for address in range(0, end, _BLOCK)]
    heard = {block: chain.gather(block, [servo]).get(servo) for block in blocks}
    memory = b"".join(data or bytes(block.size) for block, data in heard.items())
    missing = {at for block, data in heard.items() if not data for at in range(block.address, block.end)}
    named = {
        f"{item.address} {name}": item.decode(memory)
        if missing.isdisjoint(range(item.address, item.end))
        else None
        for name, item in sorted(items.items(), key=lambda pair: pair[1].address)
    }
    return named | {f"bytes from {block.address}": data and data.hex(" ") for block, data in heard.items()}

"""A family's device behind a wire that takes time and can go wrong. It opens nothing and reads no clock.

A request is acted on as soon as it is handed over, with the world run forward to the moment when its last
bit would arrive, and the replies are kept until they are due. So the emulator's own computing overlaps
the wire time instead of adding to it.
"""

import random
from collections import deque
from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from armbridge.hardware.buses.links import byte_time
from armbridge.hardware.family import CanFamily, Family, SerialFamily, Setup
from armbridge.sim.devices.registry import device_of
from armbridge.sim.emulation.adapter import Adapter
from armbridge.sim.emulation.device import ROOM_TEMPERATURE, Rig
from armbridge.sim.emulation.faults import InjectedFault, parse_fault
from armbridge_protocol.can_frame import CanFrame, frame_time

LONGEST_STEP = 0.004
_MOST_BACKLOG = 1.0
# An overheating motor starts just under the guard's default bound, and passes the servos' own soon after.
_HOT_START, _HEATING_RATE, _HOTTEST = 66.0, 3.0, 110.0


class Emulator:
    """`physics(seconds)` moves the rig's shafts up to that time since the start. Without it they stand."""

    def __init__(
        self,
        family: Family[Any],
        setup: Setup,
        rig: Rig | None = None,
        *,
        physics: Callable[[float], None] | None = None,
        faults: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        assert isinstance(family, SerialFamily | CanFamily)
        self.family = family
        self.setup = setup
        self.rig = rig or Rig(len(setup.motors))
        self.device: Any = device_of(family, self.rig, setup)
        self.unplugged = False
        self._physics = physics
        self.adapter = Adapter() if isinstance(family, CanFamily) else None
        self._half_duplex = isinstance(family, CanFamily) or family.half_duplex
        self._random = random.Random(seed)
        self._faults = [parse_fault(each, setup.motors, can=self.adapter is not None) for each in faults]
        self._active: dict[str, InjectedFault] = {}
        self._origin: float | None = None
        self._first_byte_at = inf
        self._time = self._requests_end = self._replies_end = -inf
        self._replies: deque[tuple[float, bytes]] = deque()

    @property
    def next_reply_at(self) -> float:
        return self._replies[0][0] if self._replies else inf

    @property
    def has_received(self) -> bool:
        """Whether the time of the host's first byte has come."""
        return self._time > self._first_byte_at

    def inject(self, written: str) -> None:
        """Add a fault whose times count from the present."""
        fault = parse_fault(written, self.setup.motors, can=self.adapter is not None)
        self._faults.append(fault.later(max(0.0, self._time - self._first_byte_at)))

    def send(self, data: bytes, bitrate: int, now: float) -> None:
        """Take what the host wrote at `now`, with its port set to `bitrate`."""
        self._first_byte_at = min(self._first_byte_at, now)
        if self._faults:
            self.advance(now)
        if self.adapter:
            self._queue(now, self.adapter.take(data, bitrate))
            self._transmit_frames(self.adapter, now)
        elif self._requests_end - now < _MOST_BACKLOG:
            self._transmit_bytes(data, bitrate, now)

    def receive(self, now: float) -> bytes:
        """What has reached the host by `now`."""
        data = b""
        while self._replies and self._replies[0][0] <= now:
            data += self._replies.popleft()[1]
        return data

    def advance(self, now: float) -> None:
        """Let the arm move and the watchdogs run until `now`, and a jam that has ended clear."""
        self._run_to(now)
        if self.adapter and self.adapter.queue:
            self._transmit_frames(self.adapter, now)

    def _run_to(self, now: float) -> None:
        if self._origin is None:
            self._origin = self._time = now
        while self._time < now:
            self._time = min(now, self._time + LONGEST_STEP)
            if self._physics:
                self._physics(self._time - self._origin)
            if self._faults:
                self._apply_faults(self._time - self._first_byte_at)
            self.device.advance(self._time)

    def _apply_faults(self, elapsed: float) -> None:
        active = [fault for fault in self._faults if fault.start <= elapsed < fault.end]
        self._active = {fault.kind: fault for fault in active}
        self.rig.silent = {fault.motor for fault in active if fault.kind == "silent"}
        self.rig.temperature[:] = ROOM_TEMPERATURE
        self.unplugged = "unplug" in self._active
        for fault in active:
            if fault.kind == "overheat":
                heated = _HOT_START + _HEATING_RATE * (elapsed - fault.start)
                self.rig.temperature[fault.motor] = min(heated, _HOTTEST)
            elif fault.kind == "reboot":
                self._faults.remove(fault)
                self.device.reboot(fault.motor, self._time)

    def _transmit_bytes(self, data: bytes, bitrate: int, now: float) -> None:
        arrival = self._carry_request(now, byte_time(len(data), bitrate))
        if not (data := self._damaged(data)):
            return
        answer = b""
        for reply in self.device.receive(data, bitrate, arrival):
            self._carry_reply(reply.delay + byte_time(len(reply.data), bitrate))
            answer += self._damaged(reply.data)
        self._queue(self._replies_end, answer)

    def _transmit_frames(self, adapter: Adapter, now: float) -> None:
        """A damaged frame fails its CRC and is never seen, so a damaged reply shows as a spoilt line.

        With the cable pulled nobody acknowledges a frame, so it waits in the adapter, as in a jam.
        """
        answer = b""
        while (
            adapter.can_transmit
            and self._active.keys().isdisjoint(("jam", "cable"))
            and self._requests_end - now < _MOST_BACKLOG
        ):
            frame: CanFrame = adapter.queue.popleft()
            rates = adapter.bitrates
            arrival = self._carry_request(now, frame_time(frame, *rates))
            if self._is_lost() or self._happens("corrupt"):
                continue
            for reply in self.device.receive(frame, *rates, arrival):
                self._carry_reply(frame_time(reply, *rates))
                if not self._is_lost():
                    answer += adapter.pass_on(reply, spoilt=self._happens("corrupt"))
        self._queue(self._replies_end, answer)

    def _carry_request(self, now: float, seconds: float) -> float:
        free = max(self._requests_end, self._replies_end) if self._half_duplex else self._requests_end
        self._requests_end = max(now, free) + seconds
        self._run_to(self._requests_end)
        return self._requests_end

    def _carry_reply(self, seconds: float) -> None:
        self._replies_end = max(self._requests_end, self._replies_end) + seconds

    def _queue(self, due: float, data: bytes) -> None:
        if data:
            delay = self._active.get("delay")
            self._replies.append((due + (delay.amount if delay else 0.0), data))

    def _damaged(self, packet: bytes) -> bytes:
        if not self._active:
            return packet
        if self._is_lost():
            return b""
        if packet and self._happens("corrupt"):
            spoilt = bytearray(packet)
            spoilt[self._random.randrange(len(packet))] ^= 1 << self._random.randrange(8)
            return bytes(spoilt)
        return packet

    def _is_lost(self) -> bool:
        return "cable" in self._active or self.unplugged or self._happens("loss")

    def _happens(self, kind: str) -> bool:
        return kind in self._active and self._random.random() < self._active[kind].amount

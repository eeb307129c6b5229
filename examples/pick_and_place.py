"""Picks up the cube, carries it round and puts it down. `armbridge replay pick.mcap` shows it."""

from armbridge import Bridge, Impedance


def pick_and_place(bridge, turn=0.8):
    """Returns where the cube was while it was carried."""
    spring = Impedance(bridge.model)
    for pose, base, grip in [
        ("above", 0, 0.028),
        ("cube", 0, 0.028),
        ("cube", 0, 0.005),  # the fingers stop at 0.015, and squeeze with their spring
        ("above", 0, 0.005),
        ("above", turn, 0.005),
        ("cube", turn, 0.005),
        ("cube", turn, 0.028),
        ("above", turn, 0.028),
    ]:
        bridge.run(spring, to=[base, *bridge.pose(pose)[1:4], grip])
        if (pose, base, grip) == ("above", turn, 0.005):
            carried = bridge.world.position("cube")
    return carried


if __name__ == "__main__":
    with Bridge("picker", log="pick.mcap", overwrite=True) as bridge:
        print("carried at", pick_and_place(bridge).round(3))
        print("put down at", bridge.world.position("cube").round(3))
        for contact in bridge.world.contacts():
            print(*contact.bodies, contact.force.round(3), "N")

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armbridge import load_arm
from armbridge.view.feed import Feed
from armbridge.view.track import Track
from armbridge.workflows.replay.player import Player

T = 100.0 + np.arange(3001) / 100
TRACK = Track(T, np.outer(T - 100, np.ones(4)) / 30, np.full((len(T), 4), np.nan))

orders = st.one_of(
    st.tuples(st.just("play"), st.sampled_from([0.0, 1.0])),
    st.tuples(st.just("step"), st.sampled_from([-1.0, 1.0])),
    st.tuples(st.just("seek"), st.floats(-10, 50)),
    st.tuples(st.just("speed"), st.sampled_from([0.1, 4.0])),
)


@pytest.fixture(scope="module")
def feed():
    return Feed(load_arm("bench4"), TRACK.q, 5.0)


def after(player, feed, seconds, *orders):
    """The time that a view then shows."""
    for order in orders:
        player.obey(order)
    feed.take([player.advance(seconds)])
    return round(feed.times[-1], 6)


def test_it_plays_pauses_steps_and_seeks_on_the_clock_that_is_shown(feed):
    player = Player(TRACK, 2.0, 5.0, playing=True)
    assert after(player, feed, 0.0) == 5.0
    assert after(player, feed, 1.0) == 7.0 and feed.playing
    assert after(player, feed, 9.0, ("play", 0.0)) == 7.0 and not feed.playing
    assert after(player, feed, 9.0, ("step", 1.0)) == 7.01
    assert after(player, feed, 9.0, ("step", -1.0), ("step", -1.0)) == 6.99
    assert after(player, feed, 9.0, ("seek", 30.0)) == 30.0
    assert after(player, feed, 1.0, ("play", 1.0), ("speed", 0.5)) == 30.5 and not player.has_finished
    assert after(player, feed, 99.0) == 35.0 and player.has_finished and not feed.playing
    assert after(player, feed, 2.0, ("play", 1.0)) == 6.0


@settings(max_examples=40)
@given(st.lists(st.tuples(orders, st.floats(0, 8)), max_size=12))
def test_a_view_always_holds_an_unbroken_stretch_of_the_log(feed, script):
    player = Player(TRACK, 1.0, 5.0, playing=False)
    after(player, feed, 0.0)
    for order, seconds in script:
        assert 5.0 <= after(player, feed, seconds, order) <= 35.0
        assert np.allclose(np.diff(feed.track.t), 0.01)
        assert feed.track.t[0] <= max(feed.track.t[-1] - 9.98, T[0])
        assert np.allclose(feed.drawing().q, (feed.times[-1] - 5) / 30)

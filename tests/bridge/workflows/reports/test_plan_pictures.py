import pytest

from tests.commands import cli
from tests.controllers.planning.arms import planar_arm


@pytest.mark.filterwarnings("error")
def test_a_joint_named_in_chinese_labels_its_axis_and_gives_no_warning(tmp_path):
    path = planar_arm(tmp_path, ["revolute", "revolute"]).urdf_path
    path.write_text(path.read_text().replace("joint1", "肩关节"), encoding="utf-8")
    result = cli("plan", path, "--to", "1,1", "--report", tmp_path / "plan.html")
    assert result.status == 0 and "Glyph" not in result.err
    assert "<span>肩关节 (degrees)</span>" in (tmp_path / "plan.html").read_text(encoding="utf-8")

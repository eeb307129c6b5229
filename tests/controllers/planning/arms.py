"""Small arms and scenes for the planning tests."""

from armbridge.config.load import load_arm

BOX_ON_TABLE = {"floor": 0.0, "obstacles": {"crate": {"box": [0.16, 0.16, 0.4], "xyz": [0.4, 0, 0.2]}}}
BAR = '<origin xyz="0.15 0 0"/><geometry><box size="0.3 0.04 0.04"/></geometry>'


def planar_arm(folder, kinds, *, shape=BAR, tag="collision", **keys):
    """Links of 0.3 m that turn about z, each 0.1 m above the one before."""
    text = '<robot name="planar"><link name="link0"/>'
    for i, kind in enumerate(kinds, start=1):
        travel = "" if kind == "continuous" else 'lower="-2.8" upper="2.8"'
        text += f"""
        <link name="link{i}"><{tag}>{shape}</{tag}>
          <inertial><origin xyz="0.15 0 0"/><mass value="0.5"/>
            <inertia ixx="1e-4" iyy="4e-3" izz="4e-3" ixy="0" ixz="0" iyz="0"/></inertial></link>
        <joint name="joint{i}" type="{kind}"><parent link="link{i - 1}"/><child link="link{i}"/>
          <origin xyz="{0.3 * (i > 1)} 0 0.1"/><axis xyz="0 0 1"/>
          <limit {travel} effort="20" velocity="2"/></joint>"""
    path = folder / "planar.urdf"
    path.write_text(text + "</robot>")
    return load_arm(path).changed(**keys)


def post(x, y=0.0):
    return {"obstacles": {"post": {"box": [0.06, 0.06, 1.0], "xyz": [x, y, 0.5]}}}

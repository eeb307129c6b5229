<?xml version="1.0"?>
<robot name="pair">
  <link name="stand"/>
  <joint name="lift" type="prismatic">
    <parent link="stand"/>
    <child link="carriage"/>
    <axis xyz="0 0 1"/>
    <limit lower="0" upper="0.4" effort="60" velocity="0.5"/>
  </joint>
  <link name="carriage">
    <inertial>
      <mass value="1"/>
      <inertia ixx="0.002" iyy="0.002" izz="0.002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="swing" type="revolute">
    <parent link="carriage"/>
    <child link="boom"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="8" velocity="4"/>
  </joint>
  <link name="boom">
    <inertial>
      <origin xyz="0.15 0 0"/>
      <mass value="0.5"/>
      <inertia ixx="0.0001" iyy="0.004" izz="0.004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
</robot>

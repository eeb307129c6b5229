<?xml version="1.0"?>
<!-- A table that turns about the vertical, or a flywheel. Its mass and limits are stand-ins. -->
<robot name="frc-turret">
  <link name="frame"/>
  <link name="table">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="4" estimated="true"/>
      <inertia ixx="0.031" iyy="0.031" izz="0.06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0"/>
      <geometry><box size="0.3 0.3 0.05"/></geometry>
    </visual>
  </link>
  <joint name="turret" type="continuous">
    <parent link="frame"/>
    <child link="table"/>
    <axis xyz="0 0 1"/>
    <limit effort="100" velocity="20"/>
  </joint>
</robot>

<?xml version="1.0"?>
<!-- A carriage that slides upwards. Its mass and limits are stand-ins. -->
<robot name="frc-elevator">
  <link name="frame"/>
  <link name="carriage">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="6" estimated="true"/>
      <inertia ixx="0.05" iyy="0.025" izz="0.065" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0"/>
      <geometry><box size="0.2 0.3 0.1"/></geometry>
    </visual>
  </link>
  <joint name="elevator" type="prismatic">
    <parent link="frame"/>
    <child link="carriage"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="950" velocity="3"/>
  </joint>
</robot>

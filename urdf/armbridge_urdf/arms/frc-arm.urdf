<?xml version="1.0"?>
<!-- An arm that is level at zero and rises as its angle grows. Its mass and limits are stand-ins. -->
<robot name="frc-arm">
  <link name="frame"/>
  <link name="beam">
    <inertial>
      <origin xyz="0.3 0 0"/>
      <mass value="4" estimated="true"/>
      <inertia ixx="0.0017" iyy="0.121" izz="0.121" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.3 0 0"/>
      <geometry><box size="0.6 0.05 0.05"/></geometry>
    </visual>
  </link>
  <joint name="arm" type="revolute">
    <parent link="frame"/>
    <child link="beam"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-6.2832" upper="6.2832" effort="300" velocity="10"/>
  </joint>
</robot>

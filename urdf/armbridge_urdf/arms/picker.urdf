<?xml version="1.0"?>
<!-- A table-top arm with a parallel gripper. At zero it points straight up, with its fingers closed. -->
<robot name="picker">
  <material name="graphite"><color rgba="0.20 0.22 0.25 1"/></material>
  <material name="aluminium"><color rgba="0.80 0.82 0.85 1"/></material>
  <material name="orange"><color rgba="0.93 0.47 0.13 1"/></material>

  <link name="pedestal">
    <visual>
      <origin xyz="0 0 0.006"/>
      <geometry><cylinder radius="0.065" length="0.012"/></geometry>
      <material name="graphite"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.031"/>
      <geometry><cylinder radius="0.04" length="0.038"/></geometry>
      <material name="graphite"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.006"/>
      <geometry><cylinder radius="0.065" length="0.012"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.031"/>
      <geometry><cylinder radius="0.04" length="0.038"/></geometry>
    </collision>
  </link>

  <joint name="base" type="revolute">
    <parent link="pedestal"/>
    <child link="turret"/>
    <origin xyz="0 0 0.05"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="6" velocity="3"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.02"/>
      <mass value="0.25"/>
      <inertia ixx="0.000108" iyy="0.000108" izz="0.00015" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.015"/>
      <geometry><cylinder radius="0.035" length="0.03"/></geometry>
      <material name="aluminium"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.015"/>
      <geometry><cylinder radius="0.035" length="0.03"/></geometry>
    </collision>
  </link>

  <joint name="shoulder" type="revolute">
    <parent link="turret"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.05"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.9" upper="1.9" effort="8" velocity="3"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.07"/>
      <mass value="0.3"/>
      <inertia ixx="0.00102" iyy="0.00102" izz="4.5e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="1.570796327 0 0"/>
      <geometry><cylinder radius="0.027" length="0.06"/></geometry>
      <material name="graphite"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.1"/>
      <geometry><box size="0.026 0.03 0.2"/></geometry>
      <material name="aluminium"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="1.570796327 0 0"/>
      <geometry><cylinder radius="0.027" length="0.06"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.1"/>
      <geometry><box size="0.026 0.03 0.2"/></geometry>
    </collision>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.2"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.5" upper="2.5" effort="6" velocity="3"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.07"/>
      <mass value="0.2"/>
      <inertia ixx="0.000677" iyy="0.000677" izz="2.08e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="1.570796327 0 0"/>
      <geometry><cylinder radius="0.022" length="0.05"/></geometry>
      <material name="graphite"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.1"/>
      <geometry><box size="0.022 0.024 0.2"/></geometry>
      <material name="aluminium"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="1.570796327 0 0"/>
      <geometry><cylinder radius="0.022" length="0.05"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.1"/>
      <geometry><box size="0.022 0.024 0.2"/></geometry>
    </collision>
  </link>

  <joint name="wrist" type="revolute">
    <parent link="forearm"/>
    <child link="hand"/>
    <origin xyz="0 0 0.2"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="3" velocity="4"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0 0 0.025"/>
      <mass value="0.12"/>
      <inertia ixx="7.4e-05" iyy="3.4e-05" izz="5.8e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="1.570796327 0 0"/>
      <geometry><cylinder radius="0.018" length="0.04"/></geometry>
      <material name="graphite"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.02"/>
      <geometry><box size="0.02 0.024 0.03"/></geometry>
      <material name="aluminium"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.042"/>
      <geometry><box size="0.028 0.084 0.016"/></geometry>
      <material name="graphite"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="1.570796327 0 0"/>
      <geometry><cylinder radius="0.018" length="0.04"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.02"/>
      <geometry><box size="0.02 0.024 0.03"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.042"/>
      <geometry><box size="0.028 0.084 0.016"/></geometry>
    </collision>
  </link>

  <joint name="tool" type="fixed">
    <parent link="hand"/>
    <child link="tool"/>
    <origin xyz="0 0 0.09"/>
  </joint>
  <link name="tool"/>

  <joint name="grip" type="prismatic">
    <parent link="hand"/>
    <child link="left_finger"/>
    <origin xyz="0 0 0.05"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.03" effort="20" velocity="0.1"/>
  </joint>
  <link name="left_finger">
    <inertial>
      <origin xyz="0 0.004 0.025"/>
      <mass value="0.015"/>
      <inertia ixx="3.21e-06" iyy="3.53e-06" izz="4.85e-07" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0.004 0.025"/>
      <geometry><box size="0.018 0.008 0.05"/></geometry>
      <material name="orange"/>
    </visual>
    <collision>
      <origin xyz="0 0.004 0.025"/>
      <geometry><box size="0.018 0.008 0.05"/></geometry>
    </collision>
  </link>

  <joint name="grip_right" type="prismatic">
    <parent link="hand"/>
    <child link="right_finger"/>
    <origin xyz="0 0 0.05"/>
    <axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.03" effort="20" velocity="0.1"/>
    <mimic joint="grip"/>
  </joint>
  <link name="right_finger">
    <inertial>
      <origin xyz="0 -0.004 0.025"/>
      <mass value="0.015"/>
      <inertia ixx="3.21e-06" iyy="3.53e-06" izz="4.85e-07" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 -0.004 0.025"/>
      <geometry><box size="0.018 0.008 0.05"/></geometry>
      <material name="orange"/>
    </visual>
    <collision>
      <origin xyz="0 -0.004 0.025"/>
      <geometry><box size="0.018 0.008 0.05"/></geometry>
    </collision>
  </link>
</robot>

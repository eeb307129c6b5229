<?xml version="1.0"?>
<!-- A four-joint bench arm. At zero it points straight up; positive angles tilt it forwards, along +x. -->
<robot name="bench4">
  <material name="graphite"><color rgba="0.20 0.22 0.25 1"/></material>
  <material name="aluminium"><color rgba="0.80 0.82 0.85 1"/></material>
  <material name="orange"><color rgba="0.93 0.47 0.13 1"/></material>

  <link name="pedestal">
    <visual>
      <origin xyz="0 0 0.008"/>
      <geometry><cylinder radius="0.09" length="0.016"/></geometry>
      <material name="graphite"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.048"/>
      <geometry><cylinder radius="0.05" length="0.064"/></geometry>
      <material name="graphite"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.008"/>
      <geometry><cylinder radius="0.09" length="0.016"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.048"/>
      <geometry><cylinder radius="0.05" length="0.064"/></geometry>
    </collision>
  </link>

  <joint name="base" type="revolute">
    <parent link="pedestal"/>
    <child link="turret"/>
    <origin xyz="0 0 0.08"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" effort="15" velocity="4"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.03"/>
      <mass value="0.5"/>
      <inertia ixx="0.00045" iyy="0.00045" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.02"/>
      <geometry><cylinder radius="0.044" length="0.04"/></geometry>
      <material name="aluminium"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.02"/>
      <geometry><cylinder radius="0.044" length="0.04"/></geometry>
    </collision>
  </link>

  <joint name="shoulder" type="revolute">
    <parent link="turret"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.07"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" effort="20" velocity="4"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.0968"/>
      <mass value="0.6032"/>
      <inertia ixx="0.006" iyy="0.006" izz="0.00025" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.038" length="0.076"/></geometry>
      <material name="orange"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.15"/>
      <geometry><box size="0.036 0.044 0.30"/></geometry>
      <material name="aluminium"/>
    </visual>
    <collision>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.038" length="0.076"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.15"/>
      <geometry><box size="0.036 0.044 0.30"/></geometry>
    </collision>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.3"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.62" upper="2.62" effort="12" velocity="5"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.0791"/>
      <mass value="0.356"/>
      <inertia ixx="0.0024" iyy="0.0024" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.031" length="0.062"/></geometry>
      <material name="orange"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.125"/>
      <geometry><box size="0.028 0.034 0.25"/></geometry>
      <material name="aluminium"/>
    </visual>
    <collision>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.031" length="0.062"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.125"/>
      <geometry><box size="0.028 0.034 0.25"/></geometry>
    </collision>
  </link>

  <joint name="wrist" type="revolute">
    <parent link="forearm"/>
    <child link="hand"/>
    <origin xyz="0 0 0.25"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.62" upper="2.62" effort="6" velocity="6"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0 0 0.0295"/>
      <mass value="0.1519"/>
      <inertia ixx="0.00014" iyy="0.00013" izz="0.00005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.023" length="0.048"/></geometry>
      <material name="orange"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.031"/>
      <geometry><box size="0.026 0.056 0.018"/></geometry>
      <material name="graphite"/>
    </visual>
    <visual>
      <origin xyz="0 0.022 0.06"/>
      <geometry><box size="0.016 0.007 0.04"/></geometry>
      <material name="graphite"/>
    </visual>
    <visual>
      <origin xyz="0 -0.022 0.06"/>
      <geometry><box size="0.016 0.007 0.04"/></geometry>
      <material name="graphite"/>
    </visual>
    <collision>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.023" length="0.048"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.051"/>
      <geometry><box size="0.026 0.056 0.058"/></geometry>
    </collision>
  </link>

  <joint name="grip" type="fixed">
    <parent link="hand"/>
    <child link="tool"/>
    <origin xyz="0 0 0.06"/>
  </joint>
  <link name="tool"/>
</robot>

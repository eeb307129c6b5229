<?xml version="1.0"?>
<!-- A carriage climbs a tower and carries an arm that swings an intake over the top.
     The side-view dimensions are those published by FRC team 4533 for its 2025 robot.
     Widths, masses and limits are our own. -->
<robot name="elevator">
  <material name="graphite"><color rgba="0.22 0.24 0.28 1"/></material>
  <material name="aluminium"><color rgba="0.74 0.77 0.81 1"/></material>
  <material name="orange"><color rgba="0.95 0.52 0.13 1"/></material>
  <material name="teal"><color rgba="0.10 0.58 0.60 1"/></material>

  <link name="tower">
    <inertial>
      <origin xyz="0 0 0.4825"/>
      <mass value="6"/>
      <inertia ixx="0.4856" iyy="0.4669" izz="0.0213" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0.08 0.4625"/>
      <geometry><box size="0.0504 0.04 0.925"/></geometry>
      <material name="aluminium"/>
    </visual>
    <visual>
      <origin xyz="0 -0.08 0.4625"/>
      <geometry><box size="0.0504 0.04 0.925"/></geometry>
      <material name="aluminium"/>
    </visual>
    <visual>
      <origin xyz="0 0 0.945"/>
      <geometry><box size="0.0504 0.2 0.04"/></geometry>
      <material name="aluminium"/>
    </visual>
    <visual>
      <origin xyz="0 0 -0.1"/>
      <geometry><box size="0.0504 0.4 0.2"/></geometry>
      <material name="aluminium"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.4825"/>
      <geometry><box size="0.0504 0.2 0.965"/></geometry>
    </collision>
  </link>

  <joint name="lift" type="prismatic">
    <parent link="tower"/>
    <child link="carriage"/>
    <origin xyz="0.0508 0 0.346"/>
    <axis xyz="0 0 1"/>
    <limit lower="0" upper="0.454" velocity="1" effort="200"/>
  </joint>

  <link name="carriage">
    <inertial>
      <mass value="2"/>
      <inertia ixx="0.0174" iyy="0.0028" izz="0.0154" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <geometry><box size="0.05 0.3 0.12"/></geometry>
      <material name="graphite"/>
    </visual>
    <collision>
      <geometry><box size="0.05 0.3 0.12"/></geometry>
    </collision>
  </link>

  <!-- The angle runs from +x towards +z, so the axis is -y. -->
  <joint name="pivot" type="revolute">
    <parent link="carriage"/>
    <child link="arm"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.8726646259971648" upper="4.1887902047863905" velocity="5" effort="40"/>
  </joint>

  <!-- Two bars, which pass on either side of the tower. -->
  <link name="arm">
    <inertial>
      <origin xyz="0.19685 0 0"/>
      <mass value="1"/>
      <inertia ixx="0.0258" iyy="0.0131" izz="0.0386" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.19685 0.16 0"/>
      <geometry><box size="0.4337 0.02 0.04"/></geometry>
      <material name="orange"/>
    </visual>
    <visual>
      <origin xyz="0.19685 -0.16 0"/>
      <geometry><box size="0.4337 0.02 0.04"/></geometry>
      <material name="orange"/>
    </visual>
    <visual>
      <origin xyz="0.3937 0 0" rpy="1.5707963267948966 0 0"/>
      <geometry><cylinder radius="0.012" length="0.35"/></geometry>
      <material name="orange"/>
    </visual>
    <collision>
      <origin xyz="0.19685 0.16 0"/>
      <geometry><box size="0.4337 0.02 0.04"/></geometry>
    </collision>
    <collision>
      <origin xyz="0.19685 -0.16 0"/>
      <geometry><box size="0.4337 0.02 0.04"/></geometry>
    </collision>
  </link>

  <!-- A chain turns the wrist against the pivot, so the intake stays at 45 degrees to the tower. -->
  <joint name="wrist" type="revolute">
    <parent link="arm"/>
    <child link="intake"/>
    <origin xyz="0.3937 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-4.1887902047863905" upper="0.8726646259971648" velocity="5" effort="40"/>
    <mimic joint="pivot" multiplier="-1"/>
  </joint>

  <link name="intake">
    <inertial>
      <origin xyz="-0.09192 0 0.09192" rpy="0 -0.7853981633974483 0"/>
      <mass value="2.5"/>
      <inertia ixx="0.0200" iyy="0.0340" izz="0.0466" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="-0.09192 0 0.09192" rpy="0 -0.7853981633974483 0"/>
      <geometry><box size="0.381 0.28 0.1335"/></geometry>
      <material name="teal"/>
    </visual>
    <visual>
      <origin xyz="-0.025 0.145 0.025" rpy="0 -0.7853981633974483 0"/>
      <geometry><box size="0.06 0.01 0.12"/></geometry>
      <material name="teal"/>
    </visual>
    <visual>
      <origin xyz="-0.025 -0.145 0.025" rpy="0 -0.7853981633974483 0"/>
      <geometry><box size="0.06 0.01 0.12"/></geometry>
      <material name="teal"/>
    </visual>
    <collision>
      <origin xyz="-0.09192 0 0.09192" rpy="0 -0.7853981633974483 0"/>
      <geometry><box size="0.381 0.28 0.1335"/></geometry>
    </collision>
  </link>
</robot>

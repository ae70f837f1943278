<!-- A six-legged robot as a user might bring it: its own floor, motors, sensor and keyframe, and angles in degrees. -->
<mujoco model="hexapod">
  <default>
    <joint armature="0.005" damping="0.05" frictionloss="0.05" range="-70 70"/>
    <geom type="capsule" size="0.012"/>
    <motor gear="2" ctrlrange="-3 3"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 0.1"/>
    <body name="trunk" pos="0 0 0.2">
      <freejoint/>
      <geom type="box" size="0.18 0.06 0.025" mass="2"/>
      <replicate count="3" offset="0.15 0 0">
        <body pos="-0.15 0.07 0">
          <joint name="left_swing" axis="0 0 1"/>
          <joint name="left_lift" axis="1 0 0"/>
          <geom fromto="0 0 0 0 0.1 -0.1"/>
          <geom name="left_foot" type="sphere" pos="0 0.1 -0.1" size="0.02"/>
        </body>
        <body pos="-0.15 -0.07 0">
          <joint name="right_swing" axis="0 0 1"/>
          <joint name="right_lift" axis="1 0 0"/>
          <geom fromto="0 0 0 0 -0.1 -0.1"/>
          <geom name="right_foot" type="sphere" pos="0 -0.1 -0.1" size="0.02"/>
        </body>
      </replicate>
    </body>
  </worldbody>
  <actuator>
    <motor name="left_swing" joint="left_swing"/>
    <motor name="left_lift" joint="left_lift"/>
    <motor name="right_swing" joint="right_swing"/>
    <motor name="right_lift" joint="right_lift"/>
  </actuator>
  <sensor>
    <actuatorfrc actuator="left_lift"/>
  </sensor>
  <keyframe>
    <key name="home"/>
  </keyframe>
</mujoco>

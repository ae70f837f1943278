<!-- Unitree G1 with 29 joints, revision 1.0 (mode_machine 5).
     Frames, masses, inertias and the motors' figures are the maker's (see NOTICE), in SI units.
     The shapes are for looks. The floor, the motors and the contacts are added on loading. -->
<mujoco model="g1">
  <compiler angle="radian"/>
  <default>
    <geom material="shell" contype="0" conaffinity="0"/>
    <!-- By motor. Two drive each axis of an ankle, and the waist's roll and pitch. -->
    <default class="N7520-14.3">
      <joint actuatorfrcrange="-88 88" armature="0.01018" damping="0.16" frictionloss="1.6"/>
    </default>
    <default class="N7520-22.5">
      <joint actuatorfrcrange="-139 139" armature="0.0251" damping="0.24" frictionloss="2.4"/>
    </default>
    <default class="N5020-16">
      <joint actuatorfrcrange="-25 25" armature="0.00361" damping="0.06" frictionloss="0.6"/>
    </default>
    <default class="two_N5020-16">
      <joint actuatorfrcrange="-50 50" armature="0.00722" damping="0.12" frictionloss="1.2"/>
    </default>
    <default class="W4010-25">
      <joint actuatorfrcrange="-5 5" armature="0.00425" damping="0.06" frictionloss="0.6"/>
    </default>
  </default>
  <asset>
    <material name="shell" rgba="0.75 0.77 0.8 1"/>
    <material name="dark" rgba="0.15 0.15 0.17 1"/>
  </asset>
  <worldbody>
    <body name="pelvis" pos="0 0 0.793">
      <inertial pos="0 0 -0.07605" quat="0.99999992 0 -0.000399147968 0" mass="3.813" diaginertia="0.010549 0.0093089 0.0079184"/>
      <freejoint/>
      <site name="imu" pos="0.04525 0 -0.08339"/>
      <geom type="ellipsoid" pos="0 0 -0.06" size="0.07 0.1 0.08" material="dark"/>
      <body name="left_hip_pitch_link" pos="0 0.064452 -0.1027">
        <inertial pos="0.002741 0.047791 -0.02606" quat="0.954862473 0.293964146 0.030255615 0.0301220149" mass="1.35" diaginertia="0.00181517 0.00153422 0.00116212"/>
        <joint name="left_hip_pitch_joint" class="N7520-14.3" axis="0 1 0" range="-2.5307 2.8798"/>
        <geom type="capsule" fromto="0 0 0 0 0.052 -0.0305" size="0.045"/>
        <body name="left_hip_roll_link" pos="0 0.052 -0.030465" quat="0.996178686 0 -0.0873385724 0">
          <inertial pos="0.029812 -0.001045 -0.087934" quat="0.977807773 -1.97118954e-05 0.205575952 -0.0403792906" mass="1.52" diaginertia="0.00254986 0.00241169 0.00148755"/>
          <joint name="left_hip_roll_joint" class="N7520-22.5" axis="1 0 0" range="-0.5236 2.9671"/>
          <geom type="capsule" fromto="0 0 0 0.025 0 -0.1241" size="0.045"/>
          <body name="left_hip_yaw_link" pos="0.025001 0 -0.12412">
            <inertial pos="-0.057709 -0.010981 -0.15078" quat="0.600597916 0.158319978 0.223481969 0.751180895" mass="1.702" diaginertia="0.00776166 0.00717575 0.00160139"/>
            <joint name="left_hip_yaw_joint" class="N7520-14.3" axis="0 0 1" range="-2.7576 2.7576"/>
            <geom type="capsule" fromto="0 0 0 -0.0783 0.0021 -0.1773" size="0.045"/>
            <body name="left_knee_link" pos="-0.078273 0.0021489 -0.17734" quat="0.996178686 0 0.0873385724 0">
              <inertial pos="0.005457 0.003964 -0.12074" quat="0.923417871 -0.0327698954 0.0158245978 0.382066947" mass="1.932" diaginertia="0.0113804 0.0112778 0.00146458"/>
              <joint name="left_knee_joint" class="N7520-22.5" axis="0 1 0" range="-0.087267 2.8798"/>
              <geom type="capsule" fromto="0 0 0 0 -0.0001 -0.3" size="0.045"/>
              <body name="left_ankle_pitch_link" pos="0 -9.4445e-05 -0.30001">
                <inertial pos="-0.007269 0 0.011137" quat="0.603052987 0.369224992 0.369224992 0.603052987" mass="0.074" diaginertia="1.89e-05 1.40805e-05 6.9195e-06"/>
                <joint name="left_ankle_pitch_joint" class="two_N5020-16" axis="0 1 0" range="-0.87267 0.5236"/>
                <body name="left_ankle_roll_link" pos="0 0 -0.017558">
                  <inertial pos="0.026505 0 -0.016425" quat="-0.000481091833 0.728481748 -0.000618966785 0.685064763" mass="0.608" diaginertia="0.00167218 0.0016161 0.000217621"/>
                  <joint name="left_ankle_roll_joint" class="two_N5020-16" axis="1 0 0" range="-0.2618 0.2618"/>
                  <geom type="box" pos="0.035 0 -0.02" size="0.1 0.033 0.012" material="dark"/>
                  <geom name="left_foot0" type="sphere" pos="-0.05 0.025 -0.03" size="0.005" material="dark"/>
                  <geom name="left_foot1" type="sphere" pos="-0.05 -0.025 -0.03" size="0.005" material="dark"/>
                  <geom name="left_foot2" type="sphere" pos="0.12 0.03 -0.03" size="0.005" material="dark"/>
                  <geom name="left_foot3" type="sphere" pos="0.12 -0.03 -0.03" size="0.005" material="dark"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="right_hip_pitch_link" pos="0 -0.064452 -0.1027">
        <inertial pos="0.002741 -0.047791 -0.02606" quat="0.954862473 -0.293964146 0.030255615 -0.0301220149" mass="1.35" diaginertia="0.00181517 0.00153422 0.00116212"/>
        <joint name="right_hip_pitch_joint" class="N7520-14.3" axis="0 1 0" range="-2.5307 2.8798"/>
        <geom type="capsule" fromto="0 0 0 0 -0.052 -0.0305" size="0.045"/>
        <body name="right_hip_roll_link" pos="0 -0.052 -0.030465" quat="0.996178686 0 -0.0873385724 0">
          <inertial pos="0.029812 0.001045 -0.087934" quat="0.977807773 1.97118954e-05 0.205575952 0.0403792906" mass="1.52" diaginertia="0.00254986 0.00241169 0.00148755"/>
          <joint name="right_hip_roll_joint" class="N7520-22.5" axis="1 0 0" range="-2.9671 0.5236"/>
          <geom type="capsule" fromto="0 0 0 0.025 0 -0.1241" size="0.045"/>
          <body name="right_hip_yaw_link" pos="0.025001 0 -0.12412">
            <inertial pos="-0.057709 0.010981 -0.15078" quat="0.751180895 0.223481969 0.158319978 0.600597916" mass="1.702" diaginertia="0.00776166 0.00717575 0.00160139"/>
            <joint name="right_hip_yaw_joint" class="N7520-14.3" axis="0 0 1" range="-2.7576 2.7576"/>
            <geom type="capsule" fromto="0 0 0 -0.0783 -0.0021 -0.1773" size="0.045"/>
            <body name="right_knee_link" pos="-0.078273 -0.0021489 -0.17734" quat="0.996178686 0 0.0873385724 0">
              <inertial pos="0.005457 -0.003964 -0.12074" quat="0.923438887 0.0345275958 0.0116332986 -0.382011953" mass="1.932" diaginertia="0.011374 0.0112843 0.00146452"/>
              <joint name="right_knee_joint" class="N7520-22.5" axis="0 1 0" range="-0.087267 2.8798"/>
              <geom type="capsule" fromto="0 0 0 0 0.0001 -0.3" size="0.045"/>
              <body name="right_ankle_pitch_link" pos="0 9.4445e-05 -0.30001">
                <inertial pos="-0.007269 0 0.011137" quat="0.603052987 0.369224992 0.369224992 0.603052987" mass="0.074" diaginertia="1.89e-05 1.40805e-05 6.9195e-06"/>
                <joint name="right_ankle_pitch_joint" class="two_N5020-16" axis="0 1 0" range="-0.87267 0.5236"/>
                <body name="right_ankle_roll_link" pos="0 0 -0.017558">
                  <inertial pos="0.026505 0 -0.016425" quat="0.000481091833 0.728481748 0.000618966785 0.685064763" mass="0.608" diaginertia="0.00167218 0.0016161 0.000217621"/>
                  <joint name="right_ankle_roll_joint" class="two_N5020-16" axis="1 0 0" range="-0.2618 0.2618"/>
                  <geom type="box" pos="0.035 0 -0.02" size="0.1 0.033 0.012" material="dark"/>
                  <geom name="right_foot0" type="sphere" pos="-0.05 0.025 -0.03" size="0.005" material="dark"/>
                  <geom name="right_foot1" type="sphere" pos="-0.05 -0.025 -0.03" size="0.005" material="dark"/>
                  <geom name="right_foot2" type="sphere" pos="0.12 0.03 -0.03" size="0.005" material="dark"/>
                  <geom name="right_foot3" type="sphere" pos="0.12 -0.03 -0.03" size="0.005" material="dark"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="waist_yaw_link" pos="0 0 0">
        <inertial pos="0.003494 0.000233 0.018034" quat="0.289696986 0.591000972 -0.337794984 0.672820968" mass="0.214" diaginertia="0.000163531 0.000107714 0.000102205"/>
        <joint name="waist_yaw_joint" class="N7520-14.3" axis="0 0 1" range="-2.618 2.618"/>
        <geom type="capsule" fromto="0 0 0 -0.004 0 0.044" size="0.03"/>
        <body name="waist_roll_link" pos="-0.0039635 0 0.044">
          <inertial pos="0 2.3e-05 0" quat="0.5 0.5 -0.5 0.5" mass="0.086" diaginertia="8.245e-06 7.079e-06 6.339e-06"/>
          <joint name="waist_roll_joint" class="two_N5020-16" axis="1 0 0" range="-0.52 0.52"/>
          <body name="torso_link" pos="0 0 0">
            <inertial pos="0.00203158 0.000339683 0.184568" quat="0.999802581 -6.03318747e-05 0.0198255917 0.00131985945" mass="7.818" diaginertia="0.121847 0.109825 0.0273735"/>
            <joint name="waist_pitch_joint" class="two_N5020-16" axis="0 1 0" range="-0.52 0.52"/>
            <geom type="ellipsoid" pos="0 0 0.17" size="0.085 0.12 0.16"/>
            <geom type="ellipsoid" pos="0.01 0 0.4" size="0.075 0.065 0.085" material="dark"/>
            <body name="left_shoulder_pitch_link" pos="0.0039563 0.10022 0.24778" quat="0.99026414 0.13920102 1.3872202e-05 -9.86868139e-05">
              <inertial pos="0 0.035892 -0.011628" quat="0.654151918 0.0130457984 -0.326266959 0.682249915" mass="0.718" diaginertia="0.000465864 0.000432842 0.000406394"/>
              <joint name="left_shoulder_pitch_joint" class="N5020-16" axis="0 1 0" range="-3.0892 2.6704"/>
              <geom type="capsule" fromto="0 0 0 0 0.038 -0.0138" size="0.03"/>
              <body name="left_shoulder_roll_link" pos="0 0.038 -0.013831" quat="0.990268219 -0.139172031 0 0">
                <inertial pos="-0.000227 0.00727 -0.063243" quat="0.701256025 -0.0196223007 -0.00710317026 0.712604026" mass="0.643" diaginertia="0.000691311 0.000618011 0.000388977"/>
                <joint name="left_shoulder_roll_joint" class="N5020-16" axis="1 0 0" range="-1.5882 2.2515"/>
                <geom type="capsule" fromto="0 0 0 0 0.0062 -0.1032" size="0.03"/>
                <body name="left_shoulder_yaw_link" pos="0 0.00624 -0.1032">
                  <inertial pos="0.010773 -0.002949 -0.072009" quat="0.716878715 -0.0964828616 -0.0679941729 0.687133727" mass="0.734" diaginertia="0.00106187 0.00103217 0.000400661"/>
                  <joint name="left_shoulder_yaw_joint" class="N5020-16" axis="0 0 1" range="-2.618 2.618"/>
                  <geom type="capsule" fromto="0 0 0 0.0158 0 -0.0805" size="0.03"/>
                  <body name="left_elbow_link" pos="0.015783 0 -0.080518">
                    <inertial pos="0.064956 0.004454 -0.010062" quat="0.541765236 0.636132278 0.38882117 0.388129169" mass="0.6" diaginertia="0.000443035 0.000421612 0.000259353"/>
                    <joint name="left_elbow_joint" class="N5020-16" axis="0 1 0" range="-1.0472 2.0944"/>
                    <geom type="capsule" fromto="0 0 0 0.1 0.0019 -0.01" size="0.03"/>
                    <body name="left_wrist_roll_link" pos="0.1 0.00188791 -0.01">
                      <inertial pos="0.0171394 0.000537591 4.8864e-07" quat="0.575338369 0.411667264 -0.574906368 0.411094263" mass="0.085445" diaginertia="5.48211e-05 4.96646e-05 3.57798e-05"/>
                      <joint name="left_wrist_roll_joint" class="N5020-16" axis="1 0 0" range="-1.97222 1.97222"/>
                      <geom type="capsule" fromto="0 0 0 0.038 0 0" size="0.03"/>
                      <body name="left_wrist_pitch_link" pos="0.038 0 0">
                        <inertial pos="0.0229999 -0.00111685 -0.00111658" quat="0.249997828 0.661362546 0.293035799 0.643607558" mass="0.48405" diaginertia="0.000430353 0.000429873 0.000164648"/>
                        <joint name="left_wrist_pitch_joint" class="W4010-25" axis="0 1 0" range="-1.61443 1.61443"/>
                        <geom type="capsule" fromto="0 0 0 0.046 0 0" size="0.03"/>
                        <body name="left_wrist_yaw_link" pos="0.046 0 0">
                          <inertial pos="0.0708244 0.000191745 0.00161742" quat="0.510570849 0.526294845 0.468077862 0.493187854" mass="0.254576" diaginertia="0.000646113 0.000559993 0.000147566"/>
                          <joint name="left_wrist_yaw_joint" class="W4010-25" axis="0 0 1" range="-1.61443 1.61443"/>
                          <geom type="capsule" fromto="0 0 0 0.1 0 0" size="0.025" material="dark"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
            <body name="right_shoulder_pitch_link" pos="0.0039563 -0.10021 0.24778" quat="0.99026414 -0.13920102 1.3872202e-05 9.86868139e-05">
              <inertial pos="0 -0.035892 -0.011628" quat="0.682249915 -0.326266959 0.0130457984 0.654151918" mass="0.718" diaginertia="0.000465864 0.000432842 0.000406394"/>
              <joint name="right_shoulder_pitch_joint" class="N5020-16" axis="0 1 0" range="-3.0892 2.6704"/>
              <geom type="capsule" fromto="0 0 0 0 -0.038 -0.0138" size="0.03"/>
              <body name="right_shoulder_roll_link" pos="0 -0.038 -0.013831" quat="0.990268219 0.139172031 0 0">
                <inertial pos="-0.000227 -0.00727 -0.063243" quat="0.712604026 -0.00710317026 -0.0196223007 0.701256025" mass="0.643" diaginertia="0.000691311 0.000618011 0.000388977"/>
                <joint name="right_shoulder_roll_joint" class="N5020-16" axis="1 0 0" range="-2.2515 1.5882"/>
                <geom type="capsule" fromto="0 0 0 0 -0.0062 -0.1032" size="0.03"/>
                <body name="right_shoulder_yaw_link" pos="0 -0.00624 -0.1032">
                  <inertial pos="0.010773 0.002949 -0.072009" quat="0.687133727 -0.0679941729 -0.0964828616 0.716878715" mass="0.734" diaginertia="0.00106187 0.00103217 0.000400661"/>
                  <joint name="right_shoulder_yaw_joint" class="N5020-16" axis="0 0 1" range="-2.618 2.618"/>
                  <geom type="capsule" fromto="0 0 0 0.0158 0 -0.0805" size="0.03"/>
                  <body name="right_elbow_link" pos="0.015783 0 -0.080518">
                    <inertial pos="0.064956 -0.004454 -0.010062" quat="0.388129169 0.38882117 0.636132278 0.541765236" mass="0.6" diaginertia="0.000443035 0.000421612 0.000259353"/>
                    <joint name="right_elbow_joint" class="N5020-16" axis="0 1 0" range="-1.0472 2.0944"/>
                    <geom type="capsule" fromto="0 0 0 0.1 -0.0019 -0.01" size="0.03"/>
                    <body name="right_wrist_roll_link" pos="0.1 -0.00188791 -0.01">
                      <inertial pos="0.0171394 -0.000537591 4.8864e-07" quat="0.411667264 0.575338369 -0.411094263 0.574906368" mass="0.085445" diaginertia="5.48211e-05 4.96646e-05 3.57798e-05"/>
                      <joint name="right_wrist_roll_joint" class="N5020-16" axis="1 0 0" range="-1.97222 1.97222"/>
                      <geom type="capsule" fromto="0 0 0 0.038 0 0" size="0.03"/>
                      <body name="right_wrist_pitch_link" pos="0.038 0 0">
                        <inertial pos="0.0229999 0.00111685 -0.00111658" quat="0.643607558 0.293035799 0.661362546 0.249997828" mass="0.48405" diaginertia="0.000430353 0.000429873 0.000164648"/>
                        <joint name="right_wrist_pitch_joint" class="W4010-25" axis="0 1 0" range="-1.61443 1.61443"/>
                        <geom type="capsule" fromto="0 0 0 0.046 0 0" size="0.03"/>
                        <body name="right_wrist_yaw_link" pos="0.046 0 0">
                          <inertial pos="0.0708244 -0.000191745 0.00161742" quat="0.493187854 0.468077862 0.526294845 0.510570849" mass="0.254576" diaginertia="0.000646113 0.000559993 0.000147566"/>
                          <joint name="right_wrist_yaw_joint" class="W4010-25" axis="0 0 1" range="-1.61443 1.61443"/>
                          <geom type="capsule" fromto="0 0 0 0.1 0 0" size="0.025" material="dark"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>

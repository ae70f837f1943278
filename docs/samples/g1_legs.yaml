# Describes unitree_rl_gym's recurrent G1 policy, which drives the legs. Save it as motion.yaml
# beside motion.pt. The policy was trained with the waist and arms fixed at zero, and its file gives
# no command ranges. Set those, and the gains under `held`, to your controller's.
joints: [left_hip_pitch_joint, left_hip_roll_joint, left_hip_yaw_joint,
         left_knee_joint, left_ankle_pitch_joint, left_ankle_roll_joint,
         right_hip_pitch_joint, right_hip_roll_joint, right_hip_yaw_joint,
         right_knee_joint, right_ankle_pitch_joint, right_ankle_roll_joint]
stiffness: [100, 100, 100, 150, 40, 40, 100, 100, 100, 150, 40, 40]
damping: [2, 2, 2, 4, 2, 2, 2, 2, 2, 4, 2, 2]
default_joint_pos: [-0.1, 0, 0, 0.3, -0.2, 0, -0.1, 0, 0, 0.3, -0.2, 0]
action_scale: 0.25
step_dt: 0.02
command_ranges: {lin_vel_x: [-0.8, 0.8], lin_vel_y: [-0.5, 0.5], ang_vel_z: [-1, 1]}
observations:
  base_ang_vel: {scale: 0.25}
  projected_gravity:
  velocity_commands: {scale: [2, 2, 0.25]}
  joint_pos_rel:
  joint_vel_rel: {scale: 0.05}
  last_action:
  gait_phase: {params: {period: 0.8}}
held:
  waist_yaw_joint: {default_joint_pos: 0, stiffness: 200, damping: 5}
  waist_roll_joint: {default_joint_pos: 0, stiffness: 200, damping: 5}
  waist_pitch_joint: {default_joint_pos: 0, stiffness: 200, damping: 5}
  left_shoulder_pitch_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  left_shoulder_roll_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  left_shoulder_yaw_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  left_elbow_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  left_wrist_roll_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  left_wrist_pitch_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  left_wrist_yaw_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  right_shoulder_pitch_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  right_shoulder_roll_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  right_shoulder_yaw_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  right_elbow_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  right_wrist_roll_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  right_wrist_pitch_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}
  right_wrist_yaw_joint: {default_joint_pos: 0, stiffness: 40, damping: 2}

"""Publishes the hands' joint angles and wrist frames to ROS 2. Usage: ros2_node.py [ENDPOINT]

docs/export.md says what has been run under a real ROS 2.
"""

import sys

import rclpy
from geometry_msgs.msg import TransformStamped
from sensor_msgs.msg import JointState
from tf2_ros import TransformBroadcaster

from handwire_client import ANGLE_NAMES, Client

rclpy.init()
node = rclpy.create_node("handwire")
states, frames = (
    node.create_publisher(JointState, "hands/joint_states", 1),
    TransformBroadcaster(node),
)
with Client(*rclpy.utilities.remove_ros_args(sys.argv)[1:], latest=True) as client:
    for result in client:
        state = JointState()
        state.header.stamp = node.get_clock().now().to_msg()
        state.header.frame_id = "camera_optical_frame"
        for hand in (
            each for each in (result.left, result.right) if each and each.angles is not None
        ):
            state.name = [*state.name, *(f"{hand.side}_{name}" for name in ANGLE_NAMES)]
            state.position = [*state.position, *hand.angles.tolist()]
            wrist = TransformStamped(header=state.header, child_frame_id=f"{hand.side}_wrist")
            place, turn = wrist.transform.translation, wrist.transform.rotation
            place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w = hand.wrist_pose.tolist()
            frames.sendTransform(wrist)
        states.publish(state)

"""Loops, branches and the other ways to say when a node runs.

bodies          a body owns its nodes, and captures what it reads from outside
dependencies    what `control_dependencies` does to the nodes that are built under it
branches        the branch, and its gradient
loops           the loop
loop_gradients  its gradient
custom          an op whose gradient is a body that the user wrote
"""

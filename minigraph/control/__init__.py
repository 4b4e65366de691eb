"""The ops that own a part of the graph: loops, branches and custom gradients.

bodies          a body owns its nodes, and captures what it reads from outside
branches        the branch, and its gradient
loops           the loop
loop_gradients  its gradient
custom          an op whose gradient is a body that the user wrote
"""

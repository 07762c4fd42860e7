"""Pipelines: each rank along one axis of the mesh holds and runs some stages of a model.

stages      the user's options, and the cuts that are pinned
rebuilding  one rank's part of the plan, as FX graphs
loop        runs the passes in the schedule's order
link        sends and receives
tensors     parameters that only some ranks hold
call        puts those together for `parallelize`
"""

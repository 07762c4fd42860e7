"""Mixtures of experts, of which only the routed tokens travel and are multiplied.

To the planner, what the experts work on is a matrix of tokens by experts, whose entries are as
large as they are on average. Splitting it by experts and not by tokens is an all-to-all like any
other, which the search weighs against gathering the experts. A device really holds a row for
each pair of a token and an expert that the router chose, however many those are.
"""

"""Tests that a machine's own table gives: every row, every fault in every state, each ceiling and one past it.

A leg is one visit of a state, and a stop is a run that has just entered one. From the top down:

coverage    runs all of it for a tree of machines, and words the results. Start here
search      looks for a route through every row
ceilings    the trials at each limit other than a row's `max`
steering    changes the values on a route until the kernel follows it
walker      makes one visit, has it checked, and keeps the tally
oracle      what the table says of a visit, worked out without the kernel
bench       the real kernel for one visit, with a stand-in for the outside
probes      benches that press against one limit
route       legs and stops

Steering chooses its values with these:

givens      what the outside may give at each leg
conditions  what must hold for a leg to go as planned, as terms
terms       expressions over the givens
solving     changes the givens until the terms hold
"""

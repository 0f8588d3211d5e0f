# One copy, after the updates of a step that is due.
name: hard
period: 128
unit: step

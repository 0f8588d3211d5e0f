# A copy after each update of a step that is due.
name: burst
period: 128
unit: step

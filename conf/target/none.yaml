# The online network is its own target.
name: none
unit: update

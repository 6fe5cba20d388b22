# A Salt master named `salt`, and the minions `minion-1` and `minion-2`.
# The including lab adds the rest: `builds: {salt: {salt: {states: ./states}}, minion: {count: 5}}`.
builds:
  salt: {image: salt, ref: std:master}
  minion: {image: salt, ref: std:minion, count: 2}

# The classifier chooses the classes. This file holds what applies to every node.
File { owner => 'root', group => 'root' }

package local

// NewWithTimes is New with another deadline for each command, and another wait
// for silent minions.
var NewWithTimes = connect

package tekton

import (
	"fmt"
	"strconv"
	"strings"
)

// Level counts the changes in what the Task and the StepAction ask of the binary. They pass their params as variables,
// and a binary ignores a variable that it does not know. So they also pass their level, and a binary refuses a higher one than its own.
const Level = 2

// levelFlag is a sentence, because a binary that does not know the flag prints only its name.
const levelFlag = "--image-must-be-as-new-as-task"

// LevelArgument is the first argument with which the Task and the StepAction start the binary.
func LevelArgument() string { return levelFlag + "=" + strconv.Itoa(Level) }

// checkLevel returns the arguments that follow the level. It comes before they are parsed, as a newer Task may have newer flags.
func checkLevel(args []string) ([]string, error) {
	if len(args) == 0 {
		return args, nil
	}
	text, given := strings.CutPrefix(args[0], levelFlag+"=")
	if !given {
		return args, nil
	}
	if level, err := strconv.Atoi(text); err != nil || level > Level {
		return nil, fmt.Errorf("the step in this image is older than the Task or StepAction that started it, so nothing was run\n"+
			"That needs level %s, and this step has level %d.\n"+
			"Use a newer image, or install the resources of this one with: step generate tekton", text, Level)
	}
	return args[1:], nil
}

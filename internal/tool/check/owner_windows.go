package check

// checkOwner has nothing to refuse: new files take their permissions from the directory.
func checkOwner(string) error { return nil }

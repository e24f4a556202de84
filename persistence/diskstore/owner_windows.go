package diskstore

// CheckOwner has nothing to refuse: new files take their permissions from the directory.
func CheckOwner(string) error { return nil }

// Package console tests the web console in headless Chromium.
//
// The tests skip if there is no Chromium on the PATH or in SETTMQ_TEST_CHROMIUM,
// and with SETTMQ_TEST_BROWSER=required they fail instead. If
// SETTMQ_TEST_SCREENSHOTS names a directory, they leave a light and a dark
// picture of each page there.
package console

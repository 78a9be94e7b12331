package libsandbox

import (
	"os"
	"strconv"
	"strings"

	"github.com/moby/sys/user"
	"github.com/moby/sys/userns"
)

// homeOfCurrentUser finds the home directory without $HOME, which some engines
// leave out of a runtime's environment.
func homeOfCurrentUser() string {
	account, err := user.LookupUid(outerUID())
	if err != nil {
		return "/nonexistent"
	}
	return account.Home
}

// outerUID is the user that this process is outside its user namespace.
func outerUID() int {
	uid := os.Geteuid()
	if uid != 0 || !userns.RunningInUserNS() {
		return uid
	}
	mapping, _ := os.ReadFile("/proc/self/uid_map")
	if fields := strings.Fields(string(mapping)); len(fields) >= 2 && fields[0] == "0" {
		uid, _ = strconv.Atoi(fields[1])
	}
	return uid
}

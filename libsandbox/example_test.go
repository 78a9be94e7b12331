package libsandbox_test

import (
	"fmt"
	"log"
	"os"

	"github.com/agentrun/agentrun/libsandbox"
)

func ExampleRuntime_Create() {
	libsandbox.Init() // First thing in main.

	runtime := libsandbox.DefaultRuntime()
	runtime.Policy = "strict"
	plan, err := runtime.Plan(libsandbox.Request{ID: "job", Bundle: "/srv/bundles/job"})
	if err != nil {
		log.Fatal(err)
	}
	sandbox, process, err := runtime.Create(plan, libsandbox.Attachment{Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		log.Fatal(err)
	}
	if err = sandbox.Start(); err == nil {
		_, err = process.Wait()
	}
	fmt.Println(err, sandbox.Delete(true))
}

package seccomp

var deniedGroups = [...]group{
	{notPermitted, "a new or borrowed namespace gives back capabilities, and opens kernel code that is meant for root", `
		unshare setns listns`},
	{notImplemented, "its flags lie in memory, where a filter can't read them; libc falls back to clone", `
		clone3`},
	{notPermitted, "they read or steer another process, its secrets included", `
		ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp migrate_pages move_pages`},
	{notPermitted, "mounts are the file boundary, and these rearrange them", `
		mount umount umount2 pivot_root fsopen fsconfig fsmount fspick move_mount open_tree open_tree_attr
		mount_setattr`},
	{notPermitted, "a file handle reaches any file on a file system, past the container's mounts", `
		open_by_handle_at name_to_handle_at`},
	{notPermitted, "they run programs in the kernel or watch the whole machine", `
		bpf perf_event_open fanotify_init fanotify_mark lookup_dcookie syslog`},
	{notPermitted, "they let a process stall the kernel or pin its pages, which exploits rely on", `
		userfaultfd vmsplice`},
	{notPermitted, "a ring's operations bypass this filter, and are a frequent source of kernel bugs", `
		io_uring_setup io_uring_enter io_uring_register`},
	{notPermitted, "keyrings are shared with the host", `
		add_key keyctl request_key`},
	{notPermitted, "they load or replace kernel code", `
		init_module finit_module delete_module kexec_load kexec_file_load`},
	{notPermitted, "they administer the machine", `
		acct reboot swapon swapoff quotactl quotactl_fd sethostname setdomainname vhangup
		clock_settime clock_settime64 settimeofday stime lsm_set_self_attr`},
	{notPermitted, "they reach hardware, or processor modes that few programs use", `
		ioperm iopl pciconfig_iobase pciconfig_read pciconfig_write modify_ldt vm86 vm86old usr26 usr32`},
	{notImplemented, "it takes memory out of the kernel's reach, and many kernels lack it anyway", `
		memfd_secret`},
	{notImplemented, "obsolete, or never implemented", `
		_sysctl afs_syscall bdflush break create_module epoll_ctl_old epoll_wait_old ftime get_kernel_syms
		getpmsg gtty idle lock mpx nfsservctl oldfstat oldlstat oldolduname oldstat olduname prof profil
		putpmsg query_module readdir security sgetmask ssetmask stty sysfs tuxcall ulimit uselib ustat
		vserver`},
}

// Under process.allow_exec, memfd_create is denied too. ENOSYS makes libraries
// fall back to a file in /dev/shm or /tmp, where noexec applies.
const (
	memfdCreate = "memfd_create"
	memfdReason = "a program copied into a memfd would run from outside the allowed paths"
)

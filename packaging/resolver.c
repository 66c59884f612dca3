// Linked into the static programs. A static glibc loads the modules that the host's nsswitch.conf names, and some of them
// crash it, such as systemd's myhostname. These two sources of host names are built in.
#include <nss.h>

__attribute__((constructor)) static void use_only_built_in_sources(void) {
    __nss_configure_lookup("hosts", "files dns");
}

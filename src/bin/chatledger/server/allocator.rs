//! Makes glibc give large buffers back to the system.
//!
//! Once it has freed a buffer of up to 32 MiB, glibc by default keeps others of that size for reuse, in an arena for
//! each thread. After a burst of large answers a server would hold hundreds of MiB for good. Fixed thresholds turn that
//! off.

const LEAST_MAPPED_BYTES: libc::c_int = 1 << 20;
/// Of each arena. With the default of 128 KiB, ordinary reads would keep giving pages back and asking for them again.
const MOST_SPARE_BYTES: libc::c_int = 4 << 20;

#[expect(unsafe_code, reason = "the standard library has no way to tune the system's allocator")]
pub(super) fn fix_thresholds() {
    // SAFETY: `mallopt` takes no pointers, and these two settings only steer later allocations and frees.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LEAST_MAPPED_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, MOST_SPARE_BYTES);
    }
}

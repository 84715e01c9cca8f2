//! Reads the memory of another process.

use std::io;

/// The memory of a running process. Reading it takes the right to trace that process.
#[derive(Clone, Copy, Debug)]
pub struct ProcessMemory {
    pid: u32,
}

impl ProcessMemory {
    /// `pid` may be that of any of its threads.
    pub fn new(pid: u32) -> Self {
        Self { pid }
    }

    /// The process.
    pub fn pid(self) -> u32 {
        self.pid
    }

    /// Fills all of `bytes` from `address` on.
    pub fn read(self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        let is_whole = self.read_some(address, bytes)? == bytes.len();
        if is_whole { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFAULT)) }
    }

    /// Fills `bytes` up to the first page that cannot be read, and gives how many that is.
    pub fn read_some(self, address: u64, bytes: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        // SAFETY: the kernel writes at most `bytes`, and checks the other process's addresses.
        let read = unsafe { libc::process_vm_readv(self.pid as i32, &local, 1, &remote, 1, 0) };
        usize::try_from(read).map_err(|_| io::Error::last_os_error())
    }

    /// Fills equal parts of `bytes` from `addresses`, up to the first that cannot be read, and gives
    /// how many bytes that is.
    pub fn read_blocks(self, addresses: &[u64], bytes: &mut [u8]) -> io::Result<usize> {
        let iov_len = bytes.len() / addresses.len().max(1);
        let block = |&address: &u64| libc::iovec { iov_base: address as *mut _, iov_len };
        let (remote, pid) = (addresses.iter().map(block).collect::<Vec<_>>(), self.pid as i32);
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: the kernel writes at most `bytes`, and checks the other process's addresses.
        let read = unsafe {
            libc::process_vm_readv(pid, &local, 1, remote.as_ptr(), remote.len() as _, 0)
        };
        usize::try_from(read).map_err(|_| io::Error::last_os_error())
    }

    /// The eight bytes at `address`.
    pub fn word(self, address: u64) -> io::Result<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word).map(|()| u64::from_le_bytes(word))
    }
}

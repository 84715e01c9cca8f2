//! The `bpf` system call, and the request that puts a program on an event.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use aya_obj::Function;
use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_prog_type};

fn zeroed_attr() -> bpf_attr {
    // SAFETY: the union holds only integers, and the kernel wants every unused byte to be zero.
    unsafe { std::mem::zeroed() }
}

/// Runs one command.
///
/// # Safety
/// Each address in `attr` must be valid for what the command does with it.
unsafe fn bpf(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<i32> {
    let size = size_of::<bpf_attr>();
    // SAFETY: `attr` is writable for the size given, and the caller vouches for what it points to.
    match unsafe { libc::syscall(libc::SYS_bpf, command as u32, &raw mut *attr, size) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

/// Runs a command that makes an object.
///
/// # Safety
/// As for [`bpf`], and the command must return a file descriptor.
unsafe fn create(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promises; the descriptor is new, so nothing else owns it.
    unsafe { bpf(command, attr).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// A map with keys of four bytes and one value for each, or a queue.
pub(crate) struct Map {
    fd: OwnedFd,
    value_bytes: usize,
}

impl Map {
    /// Makes the map that `definition` describes, whose values start as zeros.
    pub(crate) fn new(definition: &aya_obj::Map) -> io::Result<Self> {
        use aya_obj::generated::bpf_map_type::*;
        // With other types, `get` and `set` would pass the kernel buffers of the wrong size.
        let types = [
            BPF_MAP_TYPE_ARRAY,
            BPF_MAP_TYPE_PERF_EVENT_ARRAY,
            BPF_MAP_TYPE_CGROUP_ARRAY,
            BPF_MAP_TYPE_HASH,
            BPF_MAP_TYPE_QUEUE,
        ];
        assert!(types.iter().any(|&known| known as u32 == definition.map_type()));
        let is_queue = definition.map_type() == BPF_MAP_TYPE_QUEUE as u32;
        let mut attr = zeroed_attr();
        attr.__bindgen_anon_1.map_type = definition.map_type();
        attr.__bindgen_anon_1.key_size = if is_queue { 0 } else { size_of::<u32>() as u32 };
        attr.__bindgen_anon_1.value_size = definition.value_size();
        attr.__bindgen_anon_1.max_entries = definition.max_entries();
        attr.__bindgen_anon_1.map_flags = definition.map_flags();
        // SAFETY: these fields hold no address.
        let fd = unsafe { create(bpf_cmd::BPF_MAP_CREATE, &mut attr) }?;
        Ok(Self { fd, value_bytes: definition.value_size() as usize })
    }

    fn element(&self, index: &u32, value: *const u8) -> bpf_attr {
        let mut attr = zeroed_attr();
        attr.__bindgen_anon_2.map_fd = self.fd.as_raw_fd() as u32;
        attr.__bindgen_anon_2.key = std::ptr::from_ref(index) as u64;
        attr.__bindgen_anon_2.__bindgen_anon_1.value = value as u64;
        attr
    }

    pub(crate) fn get(&self, index: u32) -> io::Result<Vec<u8>> {
        let mut value = vec![0; self.value_bytes];
        let mut attr = self.element(&index, value.as_mut_ptr());
        // SAFETY: this map's keys have four bytes, and `value` has the size of its values.
        unsafe { bpf(bpf_cmd::BPF_MAP_LOOKUP_ELEM, &mut attr) }.map(|_| value)
    }

    /// Takes the first value of a queue.
    pub(crate) fn pop(&self) -> io::Result<Vec<u8>> {
        let mut value = vec![0; self.value_bytes];
        let mut attr = self.element(&0, value.as_mut_ptr());
        attr.__bindgen_anon_2.key = 0;
        // SAFETY: there is no key, and `value` has the size of this map's values.
        unsafe { bpf(bpf_cmd::BPF_MAP_LOOKUP_AND_DELETE_ELEM, &mut attr) }.map(|_| value)
    }

    pub(crate) fn set(&self, index: u32, value: &[u8]) -> io::Result<()> {
        assert_eq!(value.len(), self.value_bytes);
        let mut attr = self.element(&index, value.as_ptr());
        // SAFETY: this map's keys have four bytes, and `value` has the size of its values.
        unsafe { bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, &mut attr) }.map(drop)
    }

    /// Takes an entry out of a hash map.
    pub(crate) fn remove(&self, key: u32) -> io::Result<()> {
        let mut attr = self.element(&key, std::ptr::null());
        // SAFETY: this map's keys have four bytes.
        unsafe { bpf(bpf_cmd::BPF_MAP_DELETE_ELEM, &mut attr) }.map(drop)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { fd: self.fd.try_clone()?, value_bytes: self.value_bytes })
    }

    /// Puts an event or a cgroup in an array of them. An event leaves it when it is dropped.
    pub(crate) fn set_event(&self, cpu: u32, event: BorrowedFd<'_>) -> io::Result<()> {
        self.set(cpu, &event.as_raw_fd().to_ne_bytes())
    }

    /// Forbids further changes, so that the verifier takes the values as constants.
    pub(crate) fn freeze(&self) -> io::Result<()> {
        let mut attr = zeroed_attr();
        attr.__bindgen_anon_2.map_fd = self.fd.as_raw_fd() as u32;
        // SAFETY: the request holds only the descriptor.
        unsafe { bpf(bpf_cmd::BPF_MAP_FREEZE, &mut attr) }.map(drop)
    }
}

impl AsFd for Map {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Hands the kernel the types of an object's functions.
pub(crate) fn load_btf(btf: &[u8]) -> io::Result<OwnedFd> {
    let mut attr = zeroed_attr();
    attr.__bindgen_anon_7.btf = btf.as_ptr() as u64;
    attr.__bindgen_anon_7.btf_size = btf.len() as u32;
    // SAFETY: the kernel reads `btf` for its length.
    unsafe { create(bpf_cmd::BPF_BTF_LOAD, &mut attr) }
}

/// A relocated program that is ready to load.
pub(crate) struct ProgramCode<'a> {
    pub(crate) program_type: bpf_prog_type,
    /// For an iterator, the id in the kernel's BTF of what it attaches to.
    pub(crate) iterator: Option<u32>,
    pub(crate) function: &'a Function,
    pub(crate) licence: &'a CStr,
    pub(crate) btf: BorrowedFd<'a>,
}

impl ProgramCode<'_> {
    /// Has the kernel verify and compile it. The verifier explains itself in `log` if that has
    /// room, which is many times slower.
    pub(crate) fn load(&self, log: &mut [u8]) -> io::Result<Program> {
        let Function { name, instructions, func_info, func_info_rec_size, .. } = self.function;
        let functions = func_info.func_info_bytes();
        let mut attr = zeroed_attr();
        // SAFETY: all zeros are a valid value of every member of the union.
        let load = unsafe { &mut attr.__bindgen_anon_3 };
        load.prog_type = self.program_type as u32;
        if let Some(id) = self.iterator {
            (load.expected_attach_type, load.attach_btf_id) =
                (bpf_attach_type::BPF_TRACE_ITER as u32, id);
        }
        (load.insns, load.insn_cnt) = (instructions.as_ptr() as u64, instructions.len() as u32);
        load.license = self.licence.as_ptr() as u64;
        let room = load.prog_name.len() - 1;
        load.prog_name[..room].iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from as _);
        load.prog_btf_fd = self.btf.as_raw_fd() as u32;
        (load.func_info, load.func_info_cnt) =
            (functions.as_ptr() as u64, func_info.func_info.len() as u32);
        load.func_info_rec_size = *func_info_rec_size as u32;
        if !log.is_empty() {
            load.log_level = 1;
            (load.log_buf, load.log_size) = (log.as_mut_ptr() as u64, log.len() as u32);
        }
        loop {
            // SAFETY: each address comes with the length of the slice that it was taken from.
            match unsafe { create(bpf_cmd::BPF_PROG_LOAD, &mut attr) } {
                // The verifier gives way to a pending signal.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result.map(Program),
            }
        }
    }
}

/// A program that the kernel has accepted.
pub(crate) struct Program(OwnedFd);

impl Program {
    /// Makes it run before each sample of `event`, and of the events that inherit from it.
    pub(crate) fn attach(&self, event: BorrowedFd<'_>) -> io::Result<()> {
        let (event, program) = (event.as_raw_fd(), self.0.as_raw_fd() as u32);
        // SAFETY: the request's argument is a number, not an address.
        match unsafe { perf_event_open_sys::ioctls::SET_BPF(event, program) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Makes it run at each hit of a raw tracepoint, in any task, until the link is dropped.
    pub(crate) fn attach_to_tracepoint(&self, name: &CStr) -> io::Result<OwnedFd> {
        let mut attr = zeroed_attr();
        attr.raw_tracepoint.name = name.as_ptr() as u64;
        attr.raw_tracepoint.prog_fd = self.0.as_raw_fd() as u32;
        // SAFETY: the kernel reads the name up to its terminator.
        unsafe { create(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, &mut attr) }
    }

    /// Runs an iterator over all its objects, and gives what it writes.
    pub(crate) fn iterate(&self) -> io::Result<Vec<u8>> {
        let mut attr = zeroed_attr();
        attr.link_create.__bindgen_anon_1.prog_fd = self.0.as_raw_fd() as u32;
        attr.link_create.attach_type = bpf_attach_type::BPF_TRACE_ITER as u32;
        // SAFETY: these fields hold no address.
        let link = unsafe { create(bpf_cmd::BPF_LINK_CREATE, &mut attr) }?;
        let mut attr = zeroed_attr();
        attr.iter_create.link_fd = link.as_raw_fd() as u32;
        // SAFETY: the request holds only the descriptor.
        let mut output = File::from(unsafe { create(bpf_cmd::BPF_ITER_CREATE, &mut attr) }?);
        let mut bytes = Vec::new();
        output.read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Runs a raw tracepoint's program once, in this thread, and gives what it returns.
    pub(crate) fn run(&self, argument: u64) -> io::Result<u32> {
        let mut attr = zeroed_attr();
        attr.test.prog_fd = self.0.as_raw_fd() as u32;
        attr.test.ctx_in = &raw const argument as u64;
        attr.test.ctx_size_in = size_of::<u64>() as u32;
        // SAFETY: the kernel reads `argument`, whose size it is given, and then sets `retval`.
        unsafe { bpf(bpf_cmd::BPF_PROG_TEST_RUN, &mut attr).map(|_| attr.test.retval) }
    }
}

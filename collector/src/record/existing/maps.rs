//! Reads `/proc/PID/maps` into the mappings that the kernel would have reported.

use perfpipe_formats::raw::Mapping;

pub(super) fn read(pid: u32, tid: u32) -> std::io::Result<Vec<Mapping>> {
    let text = std::fs::read(format!("/proc/{pid}/task/{tid}/maps"))?;
    let shown: Vec<_> = text.split(|&byte| byte == b'\n').filter_map(|it| parse(pid, it)).collect();
    let with_original = |index: usize| {
        let around = index.checked_sub(1).and_then(|first| shown[first..].first_chunk());
        around.and_then(before_move).into_iter().chain([shown[index].clone()])
    };
    Ok((0..shown.len()).flat_map(with_original).collect())
}

/// The mapping of a file that the middle one has replaced, if that lies amid the file's segments.
/// Programs move their code to huge pages in this way. `psym` decides whether the code is the same.
fn before_move([before, moved, after]: &[Mapping; 3]) -> Option<Mapping> {
    let is_amid = before.inode != 0
        && (before.device, before.inode) == (after.device, after.inode)
        && before.inode != moved.inode;
    if !is_amid || moved.data {
        return None;
    }
    let page_bytes = rustix::param::page_size() as u64;
    let displacement = |it: &Mapping| it.start.wrapping_sub(it.offset);
    let offset = match [before, after].into_iter().find(|it| !it.data) {
        Some(rest) => moved.start.wrapping_sub(displacement(rest)),
        None if displacement(before) == displacement(after) => {
            moved.start.wrapping_sub(displacement(before))
        }
        // lld starts a segment in the file's page in which the previous one ends.
        None => before.offset + before.length - page_bytes,
    };
    Some(Mapping {
        start: moved.start,
        length: moved.length,
        offset,
        data: false,
        ..before.clone()
    })
}

fn parse(pid: u32, line: &[u8]) -> Option<Mapping> {
    let mut columns = line.splitn(6, |&byte| byte == b' ');
    let mut column = || str::from_utf8(columns.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = column()?.split_once('-')?;
    let (start, end) = (hex(start)?, hex(end)?);
    let data = !column()?.contains('x');
    let offset = hex(column()?)?;
    let (major, minor) = column()?.split_once(':')?;
    let inode = column()?.parse().ok()?;
    Some(Mapping {
        pid,
        start,
        length: end.checked_sub(start)?,
        offset,
        path: path(columns.next().unwrap_or_default().trim_ascii_start()),
        data,
        device: hex(major)? << 32 | hex(minor)?,
        inode,
        ..Mapping::default()
    })
}

fn path(mut shown: &[u8]) -> Vec<u8> {
    const NEWLINE: &[u8] = br"\012";
    if shown.is_empty() || shown.starts_with(b"[anon:") {
        return b"//anon".to_vec();
    }
    let mut path = Vec::with_capacity(shown.len());
    while let Some(at) = memchr::memmem::find(shown, NEWLINE) {
        path.extend_from_slice(&shown[..at]);
        path.push(b'\n');
        shown = &shown[at + NEWLINE.len()..];
    }
    path.extend_from_slice(shown);
    path
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn lines_give_what_the_kernel_would() {
        let file = parse(7, br"1000-3000 r-xp 00002000 fe:01 42     /a b\012c (deleted)").unwrap();
        assert_eq!((file.start, file.length, file.offset), (0x1000, 0x2000, 0x2000));
        assert_eq!((file.device, file.inode, file.data), (0xfe << 32 | 1, 42, false));
        assert_eq!(file.path, b"/a b\nc (deleted)");
        let heap = parse(7, b"1000-3000 rw-p 00000000 00:00 0 ").unwrap();
        assert_eq!((&heap.path[..], heap.data), (&b"//anon"[..], true));
    }
}

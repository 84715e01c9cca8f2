//! Fetches at made-up sites.

use perfpipe_binary::{FileOffset, LinkAddress};

use super::*;

/// `f(int first, double scale, const char *last)`, built without optimisation.
fn unoptimised(arch: Arch) -> ProbeSite {
    let parameter = |name: &str, type_name: &str, size, kind| Variable {
        name: name.to_owned(),
        is_parameter: true,
        value_type: ValueType { name: type_name.to_owned(), size, kind },
        location: Location::Unavailable,
    };
    let variables = vec![
        parameter("first", "int", 4, ValueKind::Signed),
        parameter("scale", "double", 8, ValueKind::Float),
        parameter("last", "const char *", registers::word_bytes(arch), ValueKind::CString),
    ];
    ProbeSite {
        file_offset: FileOffset(0),
        address: LinkAddress(0),
        function: "f".into(),
        is_entry: true,
        is_clone: false,
        arch,
        variables,
        returns: None,
    }
}

fn definition(text: &str, site: &ProbeSite) -> String {
    Fetch::argument(text, site).map_or_else(|error| error.to_string(), |f| f.definition())
}

#[test]
fn at_the_entry_parameters_are_where_the_convention_puts_them() {
    for (arch, expected) in [
        (Arch::X86_64, "last=+0(%si):string"),
        (Arch::Aarch64, "last=+0(%x1):string"),
        (Arch::X86, "last=+16(%sp):u32"),
    ] {
        assert_eq!(definition("last", &unoptimised(arch)), expected);
    }
    let mut site = unoptimised(Arch::X86_64);
    site.returns = Some(ValueType { name: "struct big".into(), size: 24, kind: ValueKind::Other });
    assert_eq!(definition("arg1", &site), "arg1=%si:s32");
    site.variables[0].location = Location::Memory { register: 6, offset: -20 };
    assert_eq!(definition("first", &site), "first=-20(%bp):s32");
}

#[test]
fn positions_and_registers_need_no_debug_information() {
    let site = ProbeSite { variables: Vec::new(), ..unoptimised(Arch::X86_64) };
    for (text, expected) in [
        ("arg4", "arg4=%cx:u64"),
        ("arg7:s16", "arg7=+8(%sp):s16"),
        ("%rdi", "rdi=%di:u64"),
        ("fd=edi", "fd=%di:u32"),
        ("arg0", "positions start at arg1"),
    ] {
        assert_eq!(definition(text, &site), expected);
    }
}

#[test]
fn what_cannot_be_read_is_refused() {
    let mut site = unoptimised(Arch::X86_64);
    assert!(definition("frist", &site).contains("nearest: first"));
    assert!(definition("scale", &site).contains("scale is a double"));
    site.is_clone = true;
    assert!(definition("first", &site).contains("optimised out"));
}

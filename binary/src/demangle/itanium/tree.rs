//! A parsed C++ name. Back-references share nodes, and a node refers only to earlier ones.

/// A node's index in its tree.
pub(super) type Id = usize;

pub(super) enum Node<'a> {
    /// An identifier, or other text that needs no parentheses as an operand.
    Name(&'a str),
    Builtin(&'a str),
    Number(usize),
    /// Text in which each `%` stands for the next node, and each `#` for the next as an operand.
    Format(&'static str, Vec<Id>),
    /// Nodes with commas between them.
    List(Vec<Id>),
    /// The arguments for a template's parameter pack.
    Pack(Vec<Id>),
    /// A pattern that is written once for each argument of the packs in it.
    Expansion(Id),
    /// `sizeof...` of a pack.
    PackLength(Id),
    /// A template's parameter, by its position. Which template's depends on where it is written.
    Parameter(usize),

    /// A scope and a name in it.
    Nested(Id, Id),
    /// A function and a name in it.
    Local(Id, Id),
    /// A name and its arguments.
    Template(Id, Vec<Id>),
    /// A name and its ABI tag or C++20 module, as a format of the two.
    Tagged(Id, &'static str, Id),
    /// The name of a C++20 module.
    Module(Id),
    /// A constructor, or with `~` a destructor, of the class with this unqualified name.
    Structor(&'static str, Id),
    /// The operator that converts to a type.
    Conversion(Id),
    Lambda {
        declarations: Vec<Declaration>,
        parameters: Vec<Id>,
        number: usize,
    },
    /// A function's name and its type.
    Encoding(Id, Id),

    Function {
        result: Option<Id>,
        parameters: Vec<Id>,
        suffixes: Vec<Id>,
    },
    /// A type and one qualifier, with its leading space.
    Qualified(Id, &'a str),
    Pointer(Id),
    /// A type and `&` or `&&`.
    Reference(Id, &'static str),
    /// A class, and the type of the member that is pointed to.
    MemberPointer(Id, Id),
    /// A length, which may be empty, and the type of the elements.
    Array(Id, Id),
    /// A type and the mangled digits of a value.
    Literal(Id, &'a str),
}

/// The declaration of a template parameter.
pub(super) struct Declaration {
    /// What stands before the parameter's name.
    pub(super) kind: Id,
    /// The start of the name that is made up for it.
    pub(super) prefix: &'static str,
}

impl Node<'_> {
    /// The nodes in which the pack of an expansion may be.
    pub(super) fn pattern_parts(&self) -> Vec<Id> {
        match self {
            Self::Format(_, parts) | Self::List(parts) | Self::Pack(parts) => parts.clone(),
            Self::Template(name, arguments) => [&[*name], &arguments[..]].concat(),
            Self::Function { result, parameters, suffixes } => {
                [result.as_slice(), parameters, suffixes].concat()
            }
            &(Self::Nested(a, b) | Self::MemberPointer(a, b) | Self::Array(a, b)) => vec![a, b],
            &(Self::Qualified(inner, _)
            | Self::Pointer(inner)
            | Self::Reference(inner, _)
            | Self::Conversion(inner)
            | Self::Tagged(inner, ..)
            | Self::Literal(inner, _)) => vec![inner],
            Self::Name(_)
            | Self::Builtin(_)
            | Self::Number(_)
            | Self::Expansion(_)
            | Self::PackLength(_)
            | Self::Parameter(_)
            | Self::Local(..)
            | Self::Module(_)
            | Self::Structor(..)
            | Self::Lambda { .. }
            | Self::Encoding(..) => Vec::new(),
        }
    }
}

/// The last part of the name `id`, with its template arguments.
pub(super) fn last_part(tree: &[Node<'_>], mut id: Id) -> Id {
    while let Node::Local(_, name) | Node::Nested(_, name) = tree[id] {
        id = name;
    }
    id
}

/// The same without arguments or tags.
pub(super) fn base_name(tree: &[Node<'_>], mut id: Id) -> Id {
    while let Node::Local(_, name)
    | Node::Nested(_, name)
    | Node::Template(name, _)
    | Node::Tagged(name, ..) = tree[id]
    {
        id = name;
    }
    id
}

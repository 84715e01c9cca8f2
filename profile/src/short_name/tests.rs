use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each line has a name, its short name and its own name.
const NAMES: &str = "\
ns::Map<int>::find(int const&) const | ns::Map::find | find
void ns::sort<int*, std::less<int> >(int*, int*) | ns::sort | sort
std::vector<int> const& ns::get<(1>2), void (*)(int)>() && | ns::get | get
decltype (({parm#1}.f)()) ns::call<A>(A&) | ns::call | call
ns::name[abi:cxx11]() const [clone .cold] | ns::name | name
void (anonymous namespace)::f<int>(int) | (anonymous namespace)::f | f
bool ns::operator< <int>(A<int>, A<int>) | ns::operator< | operator<
ns::Out::operator<<(int) | ns::Out::operator<< | operator<<
ns::Ptr<A>::operator->() const | ns::Ptr::operator-> | operator->
ns::Less::operator()(int, int) | ns::Less::operator() | operator()
ns::A::operator std::vector<int>() | ns::A::operator std::vector | operator std::vector
operator new[](unsigned long) | operator new[] | operator new[]
ns::call<&A::operator<>(int) | ns::call | call
ns::operator_table::get() | ns::operator_table::get | get
ns::f(int) const::{lambda(A<int>)#1}::operator()(A<int>) const | ns::f::{lambda#1}::operator() | f::{lambda#1}::operator()
ns::A<int>::~A() | ns::A::~A | ~A
<alloc::vec::Vec<T, A> as core::ops::Drop>::drop | alloc::vec::Vec::drop | drop
<&mut F as core::ops::FnOnce<A>>::call_once | core::ops::FnOnce::call_once | call_once
<app::Map<fn(u8) -> u8>>::get::<u8>::{closure#0} | app::Map::get::{closure#0} | get::{closure#0}
core::slice::<impl [T]>::sort::{{closure}} | core::slice::[T]::sort::{{closure}} | sort::{{closure}}
app::x::<impl core::fmt::Debug for app::Id>::fmt | app::Id::fmt | fmt
core::ptr::drop_in_place<alloc::string::String> | core::ptr::drop_in_place | drop_in_place
example.org/a/b.(*Map[go.shape.int]).Get.func1 | example.org/a/b.(*Map).Get.func1 | Get.func1
main.sum[...] | main.sum | sum
java.lang.Object java.util.HashMap.get(java.lang.Object) | java.util.HashMap.get | get
void app.Point.<init>(int[]) | app.Point.<init> | <init>
py::<module>:/srv/app.py | py::<module>:/srv/app.py | <module>
py::Lexer.next:/srv/app.py | py::Lexer.next:/srv/app.py | next
Shape.area (app.py) | Shape.area (app.py) | area
Shapes::Shape#area (app.rb) | Shapes::Shape#area (app.rb) | area
block (2 levels) in Shape#area (app.rb) | block (2 levels) in Shape#area (app.rb) | block (2 levels) in Shape#area
App\\spin (app.php) | App\\spin (app.php) | spin
JS:*fib /srv/a(1).js:3:9 | JS:*fib /srv/a(1).js:3:9 | fib
ns::f(int) (a.cpp:3) | ns::f (a.cpp:3) | f
parse.constprop.0 | parse.constprop.0 | parse.constprop.0
read_[k] | read_[k] | read_[k]
libz.so.1+0x3a10 | libz.so.1+0x3a10 | libz.so.1+0x3a10
[kernel, not sampled] | [kernel, not sampled] | [kernel, not sampled]
kworker/u4:2 | kworker/u4:2 | kworker/u4:2
ns::cut<int, std::ve | ns::cut<int, std::ve | ns::cut<int, std::ve";

#[test]
fn names_of_each_language_keep_their_scopes_and_their_own_name() {
    let wrong = NAMES.lines().filter_map(|line| {
        let name = line.split(" | ").next().unwrap();
        let short = ShortName::of(name);
        let found = [name, short.as_str(), short.suffixes().last().unwrap()].join(" | ");
        (found != line).then_some(found)
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_name_gives_up_parameters_then_arguments_then_outer_scopes() {
    let name = "ns::Map<int>::find(int const&) const";
    let forms = [36, 35, 17, 12, 8, 2].map(|width| fit_name(name, |form| form.len() <= width));
    assert_eq!(forms, [name, "ns::Map<int>::find", "ns::Map::find", "Map::find", "find", "find"]);
}

#[test]
fn only_a_final_parameter_list_is_optional() {
    assert_eq!(without_parameters("a::operator()(int (*)()) const"), "a::operator()");
    assert_eq!(without_parameters("main.(*T).run"), "main.(*T).run");
    assert_eq!(without_parameters("odd)"), "odd)");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 3000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_a_name_that_is_neither_empty_nor_longer(
        name in "(::|operator| as |impl | const|[aé<>(){}\\[\\]. /:*-]){1,14}",
    ) {
        let short = ShortName::of(&name);
        prop_assert!((1..=name.len()).contains(&short.as_str().len()));
        prop_assert!(short.suffixes().count() > 0 && short.suffixes().all(|it| !it.is_empty()));
    }
}

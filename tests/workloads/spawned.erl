%% Works in a process of its own, whose stack starts with no caller.
-module(spawned).
-export([main/0, outer/1]).

spin(0, X) -> X;
spin(N, X) -> spin(N - 1, (X * 31 + N) band 16#ffffff).

outer(Parent) -> Parent ! {done, spin(100000000, 1)}, ok.

main() ->
    spawn(?MODULE, outer, [self()]),
    receive {done, _} -> halt() end.

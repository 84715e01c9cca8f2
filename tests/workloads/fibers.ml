(* Works inside two nested effect handlers: in OCaml, in the collector, and in a C function that does not allocate. *)
open Effect.Deep
type _ Effect.t += Pause : unit Effect.t

let rec spin n x = if n = 0 then x else spin (n - 1) ((x * 31) + n)
let rec build n list = if n = 0 then list else build (n - 1) (n :: list)
let rec hash n x = if n = 0 then x else hash (n - 1) (Hashtbl.hash (x + n))

let work () =
  for _ = 1 to 20 do
    ignore (Sys.opaque_identity (spin 8_000_000 1, build 200_000 [], hash 500_000 1));
    Effect.perform Pause
  done

let handle job =
  let effc (type a) (e : a Effect.t) =
    match e with Pause -> Some (fun (k : (a, _) continuation) -> continue k ()) | _ -> None
  in
  Sys.opaque_identity (try_with job () { effc })

let inner () = handle work; print_string ""
let outer () = handle inner; print_string ""
let () = outer (); print_string ""

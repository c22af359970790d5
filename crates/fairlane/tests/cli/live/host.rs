//! A tenant's own process, in C.

use super::*;

#[test]
fn a_process_reads_what_its_kernel_writes_until_its_tenant_is_gone() {
    let (folder, host, example) = (Folder::new(), Host::new(), repository().join("examples/host"));
    let mut compile = Command::new("cc");
    compile
        .args(["-Wall", "-Wextra", "-Werror", "-I"])
        .arg(repository().join("sdk/host"))
        .arg(example.join("reader.c"));
    assert!(compile.arg("-o").arg(folder.path("reader")).status().unwrap().success());
    let inbox = tenant("a", example.join("kernel.c").to_str().unwrap(), "socket = 'inbox.sock'");
    let (node, client) = (folder.serve(&(host.node(1, "workers = 2") + &inbox)), host.client(0));
    client.send(b"before it came");
    let mut reader =
        Process(Command::new("./reader").current_dir(folder.path("")).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(reader.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "at 0: before it came");
    // Enough to go round the event queue.
    for number in 1..12_000 {
        client.send(number.to_string().as_bytes());
        assert_eq!(lines.next().unwrap(), format!("at {}: {number}", number % 512 * 2048));
    }
    client.send(&[0; 3000]);
    assert_eq!(lines.next().unwrap(), "event: too long");
    folder.kernel("bad.c", "", "*(volatile int *)0 = 1;");
    node.ctl(&["kernel", "bad.c"]);
    client.send(b"x");
    assert_eq!(lines.next().unwrap(), "event: memory_fault");
    assert_eq!(node.ctl(&["read", "host", "-", "--size", "5"]), "11776");
    node.apply(&(host.node(1, "workers = 2") + &tenant("b", "builtin:echo", "")));
    assert!(lines.next().is_none() && reader.0.wait().unwrap().success() && !folder.path("inbox.sock").exists());
}

#[test]
fn events_that_nobody_reads_are_counted_as_lost() {
    let folder = Folder::new();
    folder.kernel("k.c", "", "fairlane_deliver(packet, size, &command);");
    folder.write("s.toml", tenant("a", "k.c", "") + "[[traffic]]\ntenant = 'a'\nsize = 1016\npackets = 1000");
    let report = serde_json::from_str(&folder.ok(&["serve", "s.toml", "--json", "-"])).unwrap();
    assert_eq!(["a.lost_events", "a.packets.completed"].map(|path| number(&report, path)), [1000.0 - 256.0, 1000.0]);
}

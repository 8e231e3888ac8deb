// relay.mjs FROM TO: passes each connection on. Each is a port on loopback, or a socket's path.
import net from "node:net";

const [from, to] = process.argv.slice(2).map((address) => (/^\d+$/.test(address) ? { host: "127.0.0.1", port: address } : { path: address }));
const server = net.createServer((near) => {
  const far = net.connect(to);
  near.pipe(far).on("error", () => near.destroy());
  far.pipe(near).on("error", () => far.destroy());
});
server.listen(from, () => console.error("listening"));

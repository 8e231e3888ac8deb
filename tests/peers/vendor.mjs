// A proxy on loopback that plays the vendor's HTTPS hosts, for an address that Claude Code does not
// let one move. It passes all on to the scripted server. Arguments: PORT KEY CERTIFICATE.
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import tls from "node:tls";

const [port, key, cert] = process.argv.slice(2);
const secure = tls.createServer({ key: fs.readFileSync(key), cert: fs.readFileSync(cert) }, (client) => {
  const server = net.connect(Number(port), "127.0.0.1");
  client.on("error", () => server.destroy()).pipe(server);
  server.on("error", () => client.destroy()).pipe(client);
});
const proxy = http.createServer().on("connect", (_request, socket) => {
  socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
  secure.emit("connection", socket);
});
proxy.listen(0, "127.0.0.1", () => console.log(proxy.address().port));

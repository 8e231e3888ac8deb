// Prints one item of Gemini CLI's encrypted credentials file. Arguments: FILE SERVICE ACCOUNT.
const [crypto, fs, os] = ["node:crypto", "node:fs", "node:os"].map((name) => require(name));
const [file, service, account] = process.argv.slice(1);
const salt = `${os.hostname()}-${os.userInfo().username}-gemini-cli`;
const key = crypto.scryptSync("gemini-cli-oauth", salt, 32);
const [iv, tag, data] = fs.readFileSync(file, "utf8").split(":").map((part) => Buffer.from(part, "hex"));
const cipher = crypto.createDecipheriv("aes-256-gcm", key, iv).setAuthTag(tag);
const items = JSON.parse(Buffer.concat([cipher.update(data), cipher.final()]));
process.stdout.write(items[service]?.[account] ?? "");

// Holds recorded exchanges to GitHub's own description of its API.
//
// Usage: node openapi.mjs PACKAGES FILE...
// Each file is a list of { method, url, status, request, reply }. Prints { operations, faults }.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [packages, ...files] = process.argv.slice(2);
const modules = `${packages}/node_modules`;
const Ajv = createRequire(`${modules}/`)("ajv");
const graphql = await import(`${modules}/@octokit/graphql-schema/index.js`);

// OpenAPI lets `nullable` stand beside a list of values or of schemas, and Ajv does not.
function orNull(_key, value) {
  if (value?.nullable !== true) return value;
  const { nullable: _, ...schema } = value;
  return { anyOf: [schema, { type: "null" }] };
}

const description = readFileSync(`${modules}/@octokit/openapi/generated/api.github.com.json`, "utf8");
const api = JSON.parse(description, orNull);
const options = { strict: false, validateFormats: false, validateSchema: false, inlineRefs: false };
const bodies = new Ajv(options).addSchema(api, "api");
const queries = new Ajv({ ...options, coerceTypes: true }).addSchema(api, "api");

// Any request can get these, though few operations list them.
const GENERAL_STATUSES = [301, 304, 307, 401, 403, 404, 429, 502];

/** The value at a path of keys, and the path to it once every `$ref` on the way is followed. */
function find(keys) {
  let [value, path] = [api, []];
  for (const key of keys) {
    [value, path] = [value?.[key], [...path, key]];
    if (value?.$ref) ({ value, path } = find(value.$ref.split("/").slice(1)));
  }
  return { value, path };
}

function* mismatches(ajv, keys, what, value) {
  const schema = find([...keys, "schema"]);
  if (!schema.value) return yield `${what} is not described`;
  const steps = schema.path.map((key) => encodeURIComponent(`${key}`.replaceAll("/", "~1")));
  const holds = ajv.getSchema(`api#/${steps.join("/")}`);
  if (!holds(value)) yield ajv.errorsText(holds.errors, { dataVar: what });
}

/** The template that fits a path with the fewest variables. */
function templateOf(method, path) {
  // A redirect or a `Link` header names a repository by its id.
  const parts = path.replace(/^\/api\/v3/, "").replace(/^\/repositories\/\d+/, "/repos/o/r").split("/");
  const fits = (own) =>
    own.length === parts.length && own.every((part, at) => part[0] === "{" || part === parts[at]);
  return Object.keys(api.paths)
    .filter((template) => api.paths[template][method] && fits(template.split("/")))
    .sort((a, b) => a.split("{").length - b.split("{").length)[0];
}

function* faultsOf(exchange, operations) {
  const [method, url] = [exchange.method.toLowerCase(), new URL(exchange.url, "http://localhost")];
  if (url.pathname === "/api/graphql") {
    operations.add("graphql");
    return yield* graphql.validate(exchange.request.query).map((error) => error.message);
  }
  const template = templateOf(method, url.pathname);
  if (!template) return yield "there is no such operation";
  const keys = ["paths", template, method];
  const operation = find(keys).value;
  operations.add(operation.operationId);

  const parameters = (operation.parameters ?? []).map((_, at) => find([...keys, "parameters", at]));
  for (const [name, value] of url.searchParams) {
    const known = parameters.find((parameter) => parameter.value.in === "query" && parameter.value.name === name);
    if (known) yield* mismatches(queries, known.path, name, value);
    else yield `it takes no parameter ${name}`;
  }
  const json = ["content", "application/json"];
  if (exchange.request !== null || operation.requestBody?.required) {
    yield* mismatches(bodies, [...keys, "requestBody", ...json], "request", exchange.request);
  }
  const reply = [...keys, "responses", exchange.status];
  if (find(reply).value?.content) {
    yield* mismatches(bodies, [...reply, ...json], "reply", exchange.reply);
  } else if (!find(reply).value && !GENERAL_STATUSES.includes(exchange.status)) {
    yield `it never answers ${exchange.status}`;
  }
}

const [operations, faults] = [new Set(), new Set()];
for (const exchange of files.flatMap((file) => JSON.parse(readFileSync(file, "utf8")))) {
  for (const fault of faultsOf(exchange, operations)) {
    faults.add(`${exchange.method} ${exchange.url.split("?")[0]}: ${fault}`);
  }
}
console.log(JSON.stringify({ operations: [...operations].sort(), faults: [...faults] }));

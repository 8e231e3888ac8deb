// The pictures and recordings that go with a ticket's change.

import { artifactOf } from "./api.js";
import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { sentence } from "./text.js";

/** A pair is shown side by side, the base first. */
const ORDER = ["before", "after", "builder", "gates"];

/**
 * @param {string} ticket
 * @param {Artifacts} artifacts
 */
export function picturesOf(ticket, { commit, files, leftOut }) {
  const all = files.map((path) => ({ path, folder: path.split("/")[0], name: path.split("/")[1] }));
  all.sort((one, other) => ORDER.indexOf(one.folder) - ORDER.indexOf(other.folder));
  const figure = (/** @type {(typeof all)[0]} */ { path, folder, name }) => {
    const { url, error } = artifactOf(ticket, path, commit);
    const caption = `${capitalised(folder)}: ${name}`;
    const isRecording = /\.(mp4|webm)$/i.test(name);
    return h(
      "figure.card",
      { "data-key": path },
      !url && h("p.dim", error ? sentence(error) : "Loading…"),
      url && isRecording && h("video", { src: url, controls: "", "aria-label": caption }),
      url && !isRecording && h("a", { href: url, target: "_blank" }, h("img", { src: url, alt: caption })),
      h("figcaption.dim", caption),
    );
  };
  return [
    [...Map.groupBy(all, ({ name }) => name).values()].map((alike) => h("div.pictures", alike.map(figure))),
    leftOut.map((note) => h("p.dim", `Not shown: ${note}`)),
  ];
}

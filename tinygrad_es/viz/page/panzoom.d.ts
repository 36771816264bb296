// The global that panzoom.min.js defines.
declare const Panzoom: typeof import("@panzoom/panzoom").default;

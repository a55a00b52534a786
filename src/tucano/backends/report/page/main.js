document.title = `${facts.file.name} - tucano`;
refill(byId("summary"),
  heading(), warningSection(), tiles(), adviceSection(), interfaceSection(), accuracySections(),
  costSection(), memorySection(), placementSection(), noteSections());

listenToToolbars();
listenToSearch();
listenToGestures();
listenToKeyboard();
listenToAddress();
showGraph(graphs[0]);
showAddress();
if (location.hash) scrollToGraph();
